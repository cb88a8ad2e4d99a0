package tools

import (
	"context"
	"slices"
	"time"

	"realm/sandbox"
	"realm/sandbox/egress"
	"realm/shim/internal/job"
	"realm/shim/tool"
	"realm/spec"
)

// defaultUntilMs is the wait of a call that names a text but no time.
const defaultUntilMs = 30_000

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

func checkJobStart(r *request, p *tool.JobStartParams) error {
	if r.Stream != nil {
		return spec.Errorf(spec.SchemaInvalid, "a job is not streamed").WithHint("read it with job_output")
	}
	command := tool.ExecParams{Argv: p.Argv, Script: p.Script, Cwd: p.Cwd}
	if err := checkExec(r, &command); err != nil {
		return err
	}
	p.Cwd = command.Cwd
	return checkWait(p.Until, &p.WaitMs)
}

func jobStart(_ context.Context, r *request, p *tool.JobStartParams) (action, error) {
	reserved, err := r.ReserveJob()
	return action{Run: func(ctx context.Context, a *admitted) (any, error) {
		j := reserved.Unseal(a)
		until, stop := j.Search(p.Until)
		defer stop()
		w, command := newCommand(a, byJob, p.Argv, p.Script, p.Cwd)
		command.MergeStderr, command.EndsTree = true, true
		// Without the gate, the observers take whatever changes while they are entered for the
		// call's work. A job can run for hours while the user edits on the host, so they are
		// left when this call returns.
		err := w.observed(ctx, func() error {
			denials := a.Session.Network().Watch()
			process, err := a.Box.Run(ctx, command)
			if err != nil {
				denials.Stop()
				return err
			}
			w.outlived = true
			process.Streams[0].Close()
			j.Start(process, process.Streams[1], jobWitness{w, denials}, a.Client.Gone)
			return j.Await(ctx, until, time.Duration(p.WaitMs)*time.Millisecond)
		})
		if err != nil {
			return nil, err
		}
		j.Keep()
		return reportJob(a, j, until)
	}}, err
}

// jobWitness gathers a job's notices from the proxy, the guard and the history.
type jobWitness struct {
	work    *work
	denials *egress.Watcher
}

func (j jobWitness) Notices(running bool) []spec.Notice {
	notices := j.denials.Take()
	if w := j.work; running {
		notices = slices.Concat(notices, w.Session.Paths().Notices(w.Number), w.span.Notices())
	}
	return notices
}

func (j jobWitness) End(exit sandbox.Exit) []spec.Notice {
	j.denials.Stop()
	return append(j.work.endGuarded(exit.Code != 0), endJobStep(j.work.span)...)
}

func (j jobWitness) Explain(exit sandbox.Exit, notices []spec.Notice, output string) []spec.Notice {
	return j.work.explain(append(notices, j.work.standInNotices(exit)...), output)
}

func checkJobOutput(_ *request, p *tool.JobOutputParams) error { return checkWait(p.Until, &p.WaitMs) }

func jobOutput(_ context.Context, r *request, p *tool.JobOutputParams) (action, error) {
	found, err := r.FindJob(p.Handle)
	return action{Run: func(ctx context.Context, a *admitted) (any, error) {
		j := found.Unseal(a)
		until, stop := j.Search(p.Until)
		defer stop()
		if err := j.Await(ctx, until, time.Duration(p.WaitMs)*time.Millisecond); err != nil {
			return nil, err
		}
		return reportJob(a, j, until)
	}}, err
}

func jobStop(_ context.Context, r *request, p *tool.JobStopParams) (action, error) {
	found, err := r.FindJob(p.Handle)
	return action{Run: func(ctx context.Context, a *admitted) (any, error) {
		j := found.Unseal(a)
		if err := j.Stop(ctx); err != nil {
			return nil, err
		}
		return reportJob(a, j, job.Search{})
	}}, err
}

func reportJob(a *admitted, j *job.Job, until job.Search) (any, error) {
	result, err := j.Report(until)
	result.Notices = append(result.Notices, a.Notices...)
	if result.ExitCode != nil {
		a.Detail["exitCode"] = *result.ExitCode
	}
	return result, err
}
