// Package job keeps track of commands that outlive the call that started them,
// and holds their output until a later call takes it.
package job

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"realm/sandbox"
	"realm/shim/internal/pump"
	"realm/shim/tool"
	"realm/spec"
)

const (
	// stopGrace is how long a job has to act on SIGTERM.
	stopGrace = 2 * time.Second
	// KillLimit is how long a killed command may take to be reported dead.
	KillLimit = 3 * time.Second
)

// Process is the part of [sandbox.Process] that a job uses.
type Process interface {
	Wait(context.Context) (sandbox.Exit, error)
	Signal(syscall.Signal)
	Kill()
	Release()
}

// A Witness knows what the session refused a job.
type Witness interface {
	// Notices takes those that have come since it was last called.
	Notices(running bool) []spec.Notice
	// End is called once, when the job has ended, and returns its last notices.
	End(sandbox.Exit) []spec.Notice
	// Explain adds to the notices of a failure what its output points to.
	Explain(exit sandbox.Exit, notices []spec.Notice, output string) []spec.Notice
}

// Job is safe for concurrent use once it has started.
type Job struct {
	Handle string
	// process and witness are set before started is.
	process Process
	witness Witness
	started atomic.Bool
	// kept says that the client is to get the handle.
	kept bool
	// exit and err are set, and the output is complete, before ended is closed.
	ended  chan struct{}
	exit   sandbox.Exit
	err    error
	output output
}

// Start follows a process until it exits, and kills it when gone is closed. It
// takes over output, which must not block.
func (j *Job) Start(process Process, output *os.File, witness Witness, gone <-chan struct{}) {
	j.process, j.witness = process, witness
	j.started.Store(true)
	var copying sync.WaitGroup
	copying.Go(func() {
		defer output.Close()
		_ = pump.Copy(&j.output, output)
	})
	go func() {
		select {
		case <-gone:
			process.Kill()
		case <-j.ended:
		}
	}()
	go func() {
		j.exit, j.err = process.Wait(context.Background())
		pump.Finish(output)
		copying.Wait()
		process.Release()
		j.exit.Notices = append(witness.End(j.exit), j.exit.Notices...)
		close(j.ended)
	}()
}

// Keep lets the job outlive the call that reserved it, which alone may call it.
func (j *Job) Keep() { j.kept = true }

func (j *Job) running() bool { return !isClosed(j.ended) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Search looks for text in the unread output, and in what is to come until stop
// is called. An empty text is never found.
func (j *Job) Search(text string) (_ Search, stop func()) { return j.output.search(text) }

// Await returns when the text is found, the job has ended or limit has passed.
func (j *Job) Await(ctx context.Context, until Search, limit time.Duration) error {
	select {
	case <-until.found:
	case <-j.ended:
	case <-time.After(limit):
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// Stop asks first, so that a server can remove its lock and socket files.
func (j *Job) Stop(ctx context.Context) error {
	if !j.running() {
		return nil
	}
	j.process.Signal(syscall.SIGTERM)
	_ = j.Await(ctx, Search{}, stopGrace)
	j.process.Kill()
	return j.Await(ctx, Search{}, KillLimit)
}

// Report takes the unread output, and says how the search went. The error is
// that of a job whose end could not be learnt.
func (j *Job) Report(until Search) (result *tool.JobResult, err error) {
	// Asked first, so that a text which counts as found is in the output taken below.
	found := isClosed(until.found)
	result = &tool.JobResult{Handle: j.Handle, Running: j.running()}
	result.Notices = append([]spec.Notice{}, j.witness.Notices(result.Running)...)
	result.Output, result.Truncated = j.output.take(result.Running)
	if !result.Running {
		if err = j.err; err == nil {
			result.ExitCode, result.Notices = &j.exit.Code, append(result.Notices, j.exit.Notices...)
		}
		if j.exit.Code != 0 {
			result.Notices = j.witness.Explain(j.exit, result.Notices, result.Output)
		}
	}
	switch {
	case until.text == "":
	case found || !until.partial:
		result.Matched = &found
	default:
		result.Notices = append(result.Notices, notSearched())
	}
	return result, err
}
