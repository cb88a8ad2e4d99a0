package tool

import (
	"time"
)

// Limits of the checkpoint tools.
const (
	// MaxPatchBytes of a patch are returned, in whole files. A streamed call has no limit.
	MaxPatchBytes = 128 << 10
	// MaxListedChanges is how many paths a value lists. Its counts include them all.
	MaxListedChanges = 400
	// MaxListedSteps is how many of the newest an agent's history lists.
	MaxListedSteps = 50
)

// ChangeCounts counts files, links and folders.
type ChangeCounts struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Deleted int `json:"deleted"`
}

// Checkpoint is a step, or a stored state. A step's id also names the state after it.
type Checkpoint struct {
	ID int `json:"id"`
	// Kind is start, call, prompt, host, mark, before-undo or undo.
	Kind      string    `json:"kind"`
	Name      string    `json:"name,omitempty"`
	At        time.Time `json:"at"`
	SessionID string    `json:"sessionId"`
	// CallID is that of the call's audit lines.
	CallID  string `json:"callId,omitempty"`
	Summary string `json:"summary,omitempty"`
	// Uncertain says that the changes may include the user's own.
	Uncertain bool `json:"uncertain,omitempty"`
	ChangeCounts
	// By is the client, and after a slash the shell or agent inside.
	By string `json:"by,omitempty"`
	// Turn is the id of the prompt that an agent inside was working on.
	Turn int `json:"turn,omitempty"`
	// Paths names the first few that it changed.
	Paths []string `json:"paths,omitempty"`
	// Running says that it may change more, and Unfinished that an undo was cut short.
	Running    bool `json:"running,omitempty"`
	Unfinished bool `json:"unfinished,omitempty"`
}

// LeftOut is a path that a checkpoint, patch or undo leaves out.
type LeftOut struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// HistoryParams are the parameters of history.
type HistoryParams struct {
	// Paths keeps to the steps that touched these files and folders.
	Paths []string `json:"paths,omitempty"`
}

// HistoryResult is the value of history.
type HistoryResult struct {
	// Checkpoints are in order, oldest first.
	Checkpoints []Checkpoint `json:"checkpoints"`
	// LeftOut lists what the newest does not hold, and LeftOutCount counts it.
	LeftOut      []LeftOut `json:"leftOut"`
	LeftOutCount int       `json:"leftOutCount"`
	StoreBytes   int64     `json:"storeBytes"`
	// Omitted counts the older ones that an agent is not shown.
	Omitted int `json:"omitted,omitempty"`
}

// CheckpointParams are the parameters of checkpoint, which only the user may
// call. Its value is a CheckpointResult.
type CheckpointParams struct {
	Name string `json:"name,omitempty"`
}

// CheckpointResult is the value of checkpoint.
type CheckpointResult struct {
	Checkpoint
	LeftOut      []LeftOut `json:"leftOut"`
	LeftOutCount int       `json:"leftOutCount"`
}

// DiffParams are the parameters of diff. A checkpoint is given by id or name.
type DiffParams struct {
	// From defaults to the start of the last session that changed something.
	// "0" is the state before all that is on record.
	From string `json:"from,omitempty"`
	// To defaults to the workspace as it is.
	To string `json:"to,omitempty"`
	// Paths keeps to these files and folders.
	Paths []string `json:"paths,omitempty"`
	// Stat leaves the patch out.
	Stat bool `json:"stat,omitempty"`
	// Step shows one step, or a prompt's whole turn, in place of From and To.
	Step int `json:"step,omitempty"`
	// Call shows the steps with this CallID instead.
	Call string `json:"call,omitempty"`
}

// PathChange is what differs at one path.
type PathChange struct {
	Path string `json:"path"`
	// Change is added, changed or deleted.
	Change string `json:"change"`
	// Kind is file, dir or symlink.
	Kind       string `json:"kind"`
	Insertions int    `json:"insertions,omitempty"`
	Deletions  int    `json:"deletions,omitempty"`
	Binary     bool   `json:"binary,omitempty"`
}

// DiffResult is the value of diff.
type DiffResult struct {
	From int `json:"from"`
	// To is 0 for the workspace as it is.
	To int `json:"to"`
	ChangeCounts
	Insertions int          `json:"insertions"`
	Deletions  int          `json:"deletions"`
	Changes    []PathChange `json:"changes"`
	// Patch is in git's format. A streamed call hands it over as a file instead.
	Patch string `json:"patch"`
	// LeftOut lists differences that the patch does not show.
	LeftOut   []LeftOut `json:"leftOut"`
	Truncated bool      `json:"truncated"`
	// EarlierSteps counts those of earlier sessions that the default From leaves out.
	EarlierSteps int `json:"earlierSteps,omitempty"`
}

// UndoParams are the parameters of undo.
type UndoParams struct {
	// To is the checkpoint to return to. Without it or Step, the last step that changed
	// something in Paths is reverted.
	To     string   `json:"to,omitempty"`
	Paths  []string `json:"paths,omitempty"`
	DryRun bool     `json:"dryRun,omitempty"`
	// Force overwrites later host edits. It is refused from an agent.
	Force bool `json:"force,omitempty"`
	// Confirm is the Plan of a result that the user has seen. It is refused from an agent.
	Confirm string `json:"confirm,omitempty"`
	// Step is the one step to revert, or a prompt for its whole turn.
	Step int `json:"step,omitempty"`
}

// UndoResult is the value of undo. It also comes with UNDO_CONFLICT and
// CONFIRMATION_REQUIRED.
type UndoResult struct {
	// Reverted is the step that is reverted, or Target the checkpoint returned to.
	Reverted *Checkpoint `json:"reverted,omitempty"`
	Target   *Checkpoint `json:"target,omitempty"`
	// Saved is the checkpoint of the state before, or 0 if nothing was restored.
	Saved  int  `json:"saved"`
	DryRun bool `json:"dryRun"`
	// The counts and Changes say what the undo does to the workspace.
	ChangeCounts
	Changes []PathChange `json:"changes"`
	// Conflicts need force. LeftOut stays as it is even so.
	Conflicts []LeftOut `json:"conflicts"`
	LeftOut   []LeftOut `json:"leftOut"`
	// Plan is set where the user has to confirm, and names these exact changes.
	Plan      string `json:"plan,omitempty"`
	Truncated bool   `json:"truncated"`
	Warning   string `json:"warning,omitempty"`
	// Step is the undo's own, or 0 if nothing was restored.
	Step int `json:"step,omitempty"`
}
