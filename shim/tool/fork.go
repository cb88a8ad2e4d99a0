package tool

import "time"

// The fork tools are the user's alone, and are called in the workspace's own session.

// ForkParams are the parameters of fork_new and fork_status. Their value is a Fork.
type ForkParams struct {
	Name string `json:"name"`
}

// Fork describes a private copy of a workspace.
type Fork struct {
	Name          string `json:"name"`
	WorkspaceRoot string `json:"workspaceRoot"`
	// Path is where the host has the copy.
	Path      string    `json:"path"`
	CreatedAt time.Time `json:"createdAt"`
	// Bytes is the disk space of what it shares with no other by a hard link. Only fork_status measures it.
	Bytes int64 `json:"bytes,omitempty"`
	// The counts, and Commits, are of the work that has not been accepted.
	ChangeCounts
	Commits int `json:"commits"`
	// Conflicts would stop an accept.
	Conflicts []LeftOut `json:"conflicts"`
	// LeftOut is what fork_new did not copy, or else the work that an accept would leave behind.
	LeftOut   []LeftOut `json:"leftOut"`
	Truncated bool      `json:"truncated"`
}

// ForkDiffParams are the parameters of fork_diff.
type ForkDiffParams struct {
	Name string `json:"name"`
	// Paths keeps to these files and folders. An ignored one counts only if it is named.
	Paths []string `json:"paths,omitempty"`
	// Pending leaves out what has been accepted.
	Pending bool `json:"pending,omitempty"`
	// Stat leaves the patch out.
	Stat bool `json:"stat,omitempty"`
	// Hunks hands over a JSON list of ForkHunk in place of the patch. The call must be streamed.
	Hunks bool `json:"hunks,omitempty"`
}

// ForkDiffResult is the value of fork_diff.
type ForkDiffResult struct {
	// Path is where the host has the copy.
	Path string `json:"path"`
	ChangeCounts
	Insertions int          `json:"insertions"`
	Deletions  int          `json:"deletions"`
	Changes    []PathChange `json:"changes"`
	// Patch and LeftOut are as in a DiffResult.
	Patch     string    `json:"patch"`
	LeftOut   []LeftOut `json:"leftOut"`
	Truncated bool      `json:"truncated"`
}

// ForkHunk is a change that can be accepted by itself.
type ForkHunk struct {
	Path string `json:"path"`
	// Text is in the form of a unified diff, or says what happens to the whole file.
	Text string `json:"text"`
	// IDs name it for as long as the file stays as it is.
	IDs []string `json:"ids"`
	// Parts are the smaller hunks that it can be split into.
	Parts []ForkHunk `json:"parts,omitempty"`
}

// ForkAcceptParams are the parameters of fork_accept.
type ForkAcceptParams struct {
	Name string `json:"name"`
	// Paths is as in ForkDiffParams.
	Paths []string `json:"paths,omitempty"`
	// Hunks, if there are any, keeps to the hunks with these IDs.
	Hunks []string `json:"hunks,omitempty"`
	// Again also takes what has been accepted before.
	Again bool `json:"again,omitempty"`
	// Markers writes each conflict in lines into its file, and leaves other
	// conflicts in the fork. Theirs takes the fork's whole file at each path that conflicts.
	Markers   bool `json:"markers,omitempty"`
	Theirs    bool `json:"theirs,omitempty"`
	NoCommits bool `json:"noCommits,omitempty"`
	DryRun    bool `json:"dryRun,omitempty"`
}

// ForkAcceptResult is the value of fork_accept. It also comes with MERGE_CONFLICT,
// and with a failure part way, when it has only what was done.
type ForkAcceptResult struct {
	// The counts and Changes say what the accept does to the workspace.
	ChangeCounts
	Changes   []PathChange `json:"changes"`
	Conflicts []LeftOut    `json:"conflicts"`
	// LeftOut is work that stays in the fork.
	LeftOut  []LeftOut    `json:"leftOut"`
	Branches []ForkBranch `json:"branches"`
	// Step is the accept's own, or 0 if none was recorded.
	Step      int  `json:"step,omitempty"`
	DryRun    bool `json:"dryRun"`
	Truncated bool `json:"truncated"`
}

// ForkBranch is a branch on which a fork's commits arrive.
type ForkBranch struct {
	// Checkout is the top of the repository, relative to the workspace.
	Checkout string `json:"checkout"`
	Name     string `json:"name"`
	Commit   string `json:"commit"`
	// Commits counts those that the repository did not have.
	Commits int `json:"commits"`
}
