package spec

import "slices"

// WriteGate says whether the changes that commands make must pass the gate,
// which refuses a forbidden one at the system call.
type WriteGate string

// The settings. The zero value counts as GateAuto.
const (
	// GateAuto uses the gate wherever the host allows it.
	GateAuto WriteGate = "auto"
	// GateRequired refuses the start where it does not.
	GateRequired WriteGate = "required"
	GateOff      WriteGate = "off"
)

func (g WriteGate) check() error {
	if !slices.Contains([]WriteGate{GateAuto, GateRequired, GateOff}, g) {
		return invalid("writeGate", `must be "auto", "required" or "off"`)
	}
	return nil
}

// WriteGateStatus says whether every process that can write the workspace
// passes the gate.
type WriteGateStatus struct {
	Active bool `json:"active"`
	// Reason says why not.
	Reason string `json:"reason"`
}

// Lost lists what a session gives up for want of the gate. It is empty while
// the gate is active.
func (s WriteGateStatus) Lost() []string {
	if s.Active {
		return nil
	}
	return []string{
		"a forbidden change is not refused, but caught afterwards and quarantined by the time it appeared",
		"git's config is frozen",
		"undo compares snapshots, and asks first",
	}
}
