package tool

import "time"

// WhyPathParams are the parameters of why_path, which only the user can call.
type WhyPathParams struct {
	// Path is absolute or relative to the workspace, and need not exist.
	Path string `json:"path"`
}

// WhyPathResult is the value of why_path.
type WhyPathResult struct {
	// Path is where the given name leads on the host.
	Path string `json:"path"`
	// Commands and FileTools are each "writable", "read-only", "hidden" or "outside".
	// With "envFiles": "standIn", Commands can also be "stand-in".
	Commands  string `json:"commands"`
	FileTools string `json:"fileTools"`
	// Rule is the deciding one, and Key the policy key that lists it unless it is built in.
	Rule   string `json:"rule,omitempty"`
	Key    string `json:"key,omitempty"`
	Reason string `json:"reason"`
	// Change is the policy line that would decide otherwise.
	Change string `json:"change,omitempty"`
	// Variables is set for a stand-in.
	Variables *StandInVariables `json:"variables,omitempty"`
}

// StandInVariables names the variables of a .env file by what commands get of them.
type StandInVariables struct {
	// Real ones have their own values.
	Real []string `json:"real"`
	// Lent ones are the policy's secrets, whose stand-ins work for their hosts.
	Lent []string `json:"lent"`
	// Replaced ones work nowhere.
	Replaced []string `json:"replaced"`
}

// Quarantined is one item in quarantine, and the value of quarantine_restore.
type Quarantined struct {
	ID     string    `json:"id"`
	At     time.Time `json:"at"`
	Path   string    `json:"path"`
	Reason string    `json:"reason"`
	// StoredAt is where the item can be looked at.
	StoredAt string `json:"storedAt,omitempty"`
}

// QuarantineList is the value of quarantine_list, which only the user can call.
type QuarantineList struct {
	Items []Quarantined `json:"items"`
	// Omitted counts the older items that did not fit.
	Omitted int `json:"omitted,omitempty"`
}

// RestoreParams are the parameters of quarantine_restore, which only the user can call.
type RestoreParams struct {
	ID string `json:"id"`
}
