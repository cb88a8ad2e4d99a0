package tool

import "realm/spec"

// Limits of the job tools.
const (
	// MaxJobs may run at once in a session. As many ended ones are remembered.
	MaxJobs = 32
	// MaxJobWaitMs bounds one call's wait, not the job's life.
	MaxJobWaitMs = 600_000
	// MaxUntilBytes bounds the text that a call waits for.
	MaxUntilBytes = 1024
)

// JobStartParams are the parameters of job_start, which runs a command in the
// background until it exits or is stopped, or the client that started it leaves.
type JobStartParams struct {
	// Argv, Script and Cwd are as in ExecParams.
	Argv   []string `json:"argv,omitempty"`
	Script string   `json:"script,omitempty"`
	Cwd    string   `json:"cwd,omitempty"`
	// Until and WaitMs are as in JobOutputParams.
	Until  string `json:"until,omitempty"`
	WaitMs int64  `json:"waitMs,omitempty"`
}

// JobOutputParams are the parameters of job_output.
type JobOutputParams struct {
	Handle string `json:"handle"`
	// Until ends the wait as soon as the unread output holds this text.
	Until string `json:"until,omitempty"`
	// WaitMs is how long to wait for Until or the job's exit. With Until, 0
	// means 30 seconds.
	WaitMs int64 `json:"waitMs,omitempty"`
}

// JobStopParams are the parameters of job_stop.
type JobStopParams struct {
	Handle string `json:"handle"`
}

// JobResult is the value of all three job tools.
type JobResult struct {
	Handle  string `json:"handle"`
	Running bool   `json:"running"`
	// ExitCode is set once the job has ended.
	ExitCode *int `json:"exitCode,omitempty"`
	// Output is stdout and stderr together, since the last call about this job,
	// cut to MaxOutputBytes.
	Output    string `json:"output"`
	Truncated bool   `json:"truncated"`
	// Matched says whether Until appeared, where the call gave one.
	Matched *bool         `json:"matched,omitempty"`
	Notices []spec.Notice `json:"notices"`
}
