package tool

import "realm/spec"

// RevokeParams are the parameters of revoke, which only the user can call. Its
// value is an Egress.
type RevokeParams struct {
	// Grants names what to take back. A name that is not granted is passed over.
	Grants spec.Grants `json:"grants"`
	// Saved says that the caller has taken them out of the policy file too.
	Saved bool `json:"saved,omitempty"`
}

// ReloadParams are the parameters of reload, which only the user can call.
type ReloadParams struct {
	// KeyEnv is as in AllowParams.
	KeyEnv map[string]string `json:"keyEnv,omitempty"`
}

// Granted tells what is in force by where it came from. A git host, mount or
// variable in Session stands in place of one of its name in Policy.
type Granted struct {
	Policy  spec.Grants `json:"policy"`
	Session spec.Grants `json:"session"`
	// Revoked is in the policy file, and withheld until the session ends.
	Revoked spec.Grants `json:"revoked"`
	// SSH lists where the git grants let ssh connect.
	SSH []spec.EgressEntry `json:"ssh,omitempty"`
	// SigningKey describes the key that signs commits.
	SigningKey string `json:"signingKey,omitempty"`
}

// Reloaded is the value of reload.
type Reloaded struct {
	// Applied lists the policy's keys that changed and have taken effect.
	Applied []string `json:"applied"`
	// Pending lists those that take effect in the next session.
	Pending []PendingKey  `json:"pending"`
	Granted Granted       `json:"granted"`
	Notices []spec.Notice `json:"notices,omitempty"`
}

// PendingKey is a change that a live session cannot take.
type PendingKey struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// KeyVariables names the variables with which ssh and gpg find the user's
// agent, keys and screen.
func KeyVariables() []string {
	return []string{"SSH_AUTH_SOCK", "SSH_ASKPASS", "GNUPGHOME", "GPG_TTY", "DISPLAY", "WAYLAND_DISPLAY"}
}
