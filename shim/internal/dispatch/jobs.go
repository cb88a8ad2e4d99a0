package dispatch

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"realm/sandbox"
	"realm/shim/tool"
	"realm/spec"
)

// defaultUntilMs is the wait of a call that names a text but no time.
const defaultUntilMs = 30_000

// jobs are the session's background commands, oldest first.
type jobs struct {
	mu  sync.Mutex
	all []*job
}

// add makes room by forgetting the oldest jobs that have ended.
func (t *jobs) add(j *job) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	running := t.running()
	if len(running) >= tool.MaxJobs {
		return spec.Errorf(spec.LimitExceeded, "%d jobs are running already", tool.MaxJobs).
			WithHint("end one with job_stop: %s", strings.Join(running, ", "))
	}
	if len(t.all)-len(running) >= tool.MaxJobs {
		i := slices.IndexFunc(t.all, func(j *job) bool { return !j.running() })
		t.all = slices.Delete(t.all, i, i+1)
	}
	t.all = append(t.all, j)
	return nil
}

func (t *jobs) remove(j *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = slices.DeleteFunc(t.all, func(other *job) bool { return other == j })
}

// running lists handles. The caller holds mu.
func (t *jobs) running() (handles []string) {
	for _, j := range t.all {
		if j.running() {
			handles = append(handles, j.handle)
		}
	}
	return handles
}

func (t *jobs) find(c *Call, handle string) (*job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.all, func(j *job) bool { return j.handle == handle && j.started.Load() }); i >= 0 {
		c.Detail["handle"] = handle
		return t.all[i], nil
	}
	err := spec.Errorf(spec.NotFound, "there is no job %.64q", handle)
	if running := t.running(); len(running) > 0 {
		return nil, err.WithHint("the running jobs are %s", strings.Join(running, ", "))
	}
	return nil, err.WithHint("no job is running; start one with job_start")
}

func checkWait(until string, waitMs *int64) error {
	switch {
	case *waitMs < 0 || *waitMs > tool.MaxJobWaitMs:
		return spec.Errorf(spec.SchemaInvalid, "waitMs must be from 0 to %d", tool.MaxJobWaitMs)
	case len(until) > tool.MaxUntilBytes:
		return spec.Errorf(spec.SchemaInvalid, "until must be at most %d bytes", tool.MaxUntilBytes)
	case until != "" && *waitMs == 0:
		*waitMs = defaultUntilMs
	}
	return nil
}

func (d *Dispatcher) checkJobStart(c *Call, p *tool.JobStartParams) error {
	if c.Stream != nil {
		return spec.Errorf(spec.SchemaInvalid, "a job is not streamed").WithHint("read it with job_output")
	}
	command := tool.ExecParams{Argv: p.Argv, Script: p.Script, Cwd: p.Cwd}
	if err := d.checkExec(c, &command); err != nil {
		return err
	}
	p.Cwd = command.Cwd
	return checkWait(p.Until, &p.WaitMs)
}

func (d *Dispatcher) jobStart(ctx context.Context, c *Call, p *tool.JobStartParams) (any, error) {
	command := sandbox.Command{Argv: p.Argv, Dir: p.Cwd, MergeStderr: true, EndsTree: true, Call: c.Number, Settings: c.settings()}
	if p.Script != "" {
		command.Argv = []string{"sh", "-c", runScript, "sh", p.Script}
	}
	// Random, so that a handle from an earlier session names no job of this one.
	j := &job{handle: "job-" + strings.ToLower(rand.Text()[:6]), ended: make(chan struct{}), awaited: map[chan struct{}][]byte{}}
	if err := d.jobs.add(j); err != nil {
		return nil, err
	}
	c.Detail["handle"] = j.handle
	until, unwatch := j.watch(p.Until)
	defer unwatch()
	err := d.admit(c, false)
	if err == nil {
		// Only this call is observed: a job can run for hours, and what the user
		// does on the host meanwhile must not be laid at its door.
		err = d.observed(ctx, c, byInteractive, func() (err error) {
			j.denials = d.network().Watch()
			if j.process, err = c.box.Run(ctx, command); err != nil {
				j.denials.Stop()
				return err
			}
			j.refusals, c.outlived = func() []spec.Notice { return append(d.paths().Notices(c.Number), c.span.Notices()...) }, true
			j.explain = func(notices []spec.Notice, output string) []spec.Notice {
				return d.explain(append(notices, d.standInNotices(c, j.exit)...), output)
			}
			j.started.Store(true)
			go j.follow(c.Client, func(failed bool) []spec.Notice { return append(d.endGuarded(c.Number, failed), endJobStep(c.span)...) })
			return j.await(ctx, until.seen, time.Duration(p.WaitMs)*time.Millisecond)
		})
	}
	if err != nil {
		// The caller gets no handle, so nothing may be left for it to stop.
		if d.jobs.remove(j); j.process != nil {
			j.process.Kill()
		}
		return nil, err
	}
	return reportJob(c, j, until)
}

func checkJobOutput(_ *Call, p *tool.JobOutputParams) error { return checkWait(p.Until, &p.WaitMs) }

func (d *Dispatcher) jobOutput(ctx context.Context, c *Call, p *tool.JobOutputParams) (any, error) {
	j, err := d.jobs.find(c, p.Handle)
	if err != nil {
		return nil, err
	}
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	until, unwatch := j.watch(p.Until)
	defer unwatch()
	if err := j.await(ctx, until.seen, time.Duration(p.WaitMs)*time.Millisecond); err != nil {
		return nil, err
	}
	return reportJob(c, j, until)
}

func (d *Dispatcher) jobStop(ctx context.Context, c *Call, p *tool.JobStopParams) (any, error) {
	j, err := d.jobs.find(c, p.Handle)
	if err != nil {
		return nil, err
	}
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	if err := j.stop(ctx); err != nil {
		return nil, err
	}
	return reportJob(c, j, lookout{})
}

func reportJob(c *Call, j *job, until lookout) (any, error) {
	matched := isClosed(until.seen)
	result, err := j.report()
	switch {
	case until.text == "":
	case matched || !until.partial:
		result.Matched = &matched
	default:
		result.Notices = append(result.Notices, spec.Notice{
			Kind:    "until",
			Message: fmt.Sprintf("the text in until is not in the last %d MiB of output, but may have come before that", searchedBytes>>20),
			Hint:    "give until to job_start, or send the output to a file and search that",
		})
	}
	result.Notices = append(result.Notices, c.Notices...)
	if result.ExitCode != nil {
		c.Detail["exitCode"] = *result.ExitCode
	}
	return result, err
}
