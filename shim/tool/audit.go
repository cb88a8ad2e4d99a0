package tool

import (
	"time"

	"realm/spec"
)

// The phases of an audit line. Every call has one of each, unless its shim
// died in between. A decision made outside a call has only a result.
const (
	PhaseAdmission = "admission"
	PhaseResult    = "result"
)

// The outcomes of an audit line. An admission is OutcomeOK or OutcomeRefused.
const (
	OutcomeOK      = "ok"
	OutcomeRefused = "refused"
	OutcomeFailed  = "failed"
)

// AuditLine is one line of a workspace's audit log. docs/formats.md has the format.
type AuditLine struct {
	Version   int       `json:"v"`
	Seq       int64     `json:"seq"`
	At        time.Time `json:"at"`
	Phase     string    `json:"phase"`
	SessionID string    `json:"sessionId"`
	CallID    string    `json:"callId,omitempty"`
	Client    string    `json:"client,omitempty"`
	Tool      string    `json:"tool"`
	Outcome   string    `json:"outcome"`
	Code      spec.Code `json:"code,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	// Detail holds names, byte counts and hashes, never content.
	Detail map[string]any `json:"detail,omitempty"`
	Prev   string         `json:"prev"`
	Hash   string         `json:"hash,omitempty"`
}

// AuditVerdict is what a check of the whole log found.
type AuditVerdict struct {
	OK    bool  `json:"ok"`
	Lines int64 `json:"lines"`
	// Head is the last line's hash. Kept elsewhere, it shows a log that was
	// later rewritten whole.
	Head string `json:"head"`
	// Faults are edits and removals. Notes are what is not, such as a torn last line.
	Faults []string `json:"faults"`
	Notes  []string `json:"notes"`
}
