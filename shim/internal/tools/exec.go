package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"realm/internal/personal"
	"realm/sandbox"
	"realm/shim/internal/audit"
	"realm/shim/internal/capture"
	"realm/shim/internal/dispatch"
	"realm/shim/internal/job"
	"realm/shim/tool"
	"realm/spec"
)

const (
	maxTimeoutMs = 365 * 24 * 3600 * 1000
	// maxArgBytes is the kernel's limit for one argument, less its NUL.
	maxArgBytes = 128<<10 - 1
	// runScript prefers bash, which is what agents write for.
	runScript = `if command -v bash >/dev/null; then exec bash -c "$1"; else exec sh -c "$1"; fi`
)

func checkExec(r *request, p *tool.ExecParams) error {
	if r.Stream != nil && len(r.Stream.Argv) > 0 {
		p.Argv = r.Stream.Argv
	}
	describeExec(r.Detail, p)
	switch {
	case (len(p.Argv) == 0) == (p.Script == ""):
		return spec.Errorf(spec.SchemaInvalid, "exec takes either argv or script")
	case p.TimeoutMs < 0 || p.TimeoutMs > maxTimeoutMs:
		return spec.Errorf(spec.SchemaInvalid, "timeoutMs must be from 0 to %d", int64(maxTimeoutMs))
	case r.Stream != nil && p.Stdin != "":
		return spec.Errorf(spec.SchemaInvalid, "a streamed exec takes stdin through its descriptor")
	case r.Stream != nil && r.Stream.Capture && (r.Stream.Terminal != nil || r.Stream.MergeStderr):
		return spec.Errorf(spec.SchemaInvalid, "captured output goes with neither a terminal nor a merged stderr")
	case p.Script != "" && !r.Policy().ShellEnabled:
		return spec.Errorf(spec.ShellNotAllowed, "the policy does not allow scripts")
	}
	if err := checkArguments(append([]string{p.Script, p.Cwd}, p.Argv...)); err != nil {
		return err
	}
	// By name only: links are followed inside, where they cannot lead out.
	if !filepath.IsAbs(p.Cwd) {
		p.Cwd = filepath.Join(r.Root, p.Cwd)
	}
	if p.Cwd = r.Unalias(filepath.Clean(p.Cwd)); !spec.Within(p.Cwd, r.Root) {
		return spec.Errorf(spec.PathEscape, "cwd %q is outside the workspace", p.Cwd)
	}
	return nil
}

func describeExec(detail map[string]any, p *tool.ExecParams) {
	if len(p.Argv) > 0 {
		detail["argv"] = audit.Argv(p.Argv)
	}
	if p.Cwd != "" && p.Cwd != "." {
		detail["cwd"] = p.Cwd
	}
	for name, text := range map[string]string{"script": p.Script, "stdin": p.Stdin} {
		if text != "" {
			detail[name+"Bytes"], detail[name+"Sha256"] = len(text), audit.Sum([]byte(text))
		}
	}
}

func checkArguments(args []string) error {
	total := 0
	for _, arg := range args {
		if strings.ContainsRune(arg, 0) {
			return spec.Errorf(spec.SchemaInvalid, "argv, script and cwd must not hold NUL")
		}
		// Each also costs the kernel a pointer and a NUL.
		if total += len(arg) + 9; len(arg) > maxArgBytes || total > tool.MaxArgvBytes {
			return spec.Errorf(spec.LimitExceeded, "an argument or script is over 128 KiB, or all together are over 2 MiB").
				WithHint("pass the text on stdin or in a file")
		}
	}
	return nil
}

// newCommand takes either argv or script.
func newCommand(a *admitted, how writer, argv []string, script, dir string) (*work, sandbox.Command) {
	w := &work{admitted: a, how: how, summary: a.Tool, command: argv}
	if script != "" {
		w.command, argv = []string{script}, []string{"sh", "-c", runScript, "sh", script}
	}
	return w, sandbox.Command{Argv: argv, Dir: dir, Call: a.Number, Settings: settings(a.Stream)}
}

func (g *agents) exec(ctx context.Context, a *admitted, p *tool.ExecParams) (any, error) {
	w, command := newCommand(a, byCommand, p.Argv, p.Script, p.Cwd)
	command.Timeout = time.Duration(p.TimeoutMs) * time.Millisecond
	if w.agent = g.of(a.Client); w.agent != nil {
		command.Env, command.StopMark, w.how = w.agent.env, w.agent.stopMark, byInteractive
	}
	if s := a.Stream; s != nil {
		if command.MergeStderr = s.MergeStderr; s.Background {
			w.how = byInteractive
		}
		if t := s.Terminal; t != nil {
			command.Terminal, w.how = &sandbox.Terminal{Rows: t.Rows, Columns: t.Columns, Name: terminalName(t.Name)}, byInteractive
		}
	}
	var result *tool.ExecResult
	err := w.observed(ctx, func() (err error) {
		result, err = w.execute(ctx, command, p)
		w.failed = result == nil || result.ExitCode != 0
		return err
	})
	if spec.CodeOf(err) == spec.SandboxLost {
		err = explainLoss(a, err)
	}
	if result == nil {
		return nil, err
	}
	a.Detail["exitCode"] = result.ExitCode
	if result.Notices = append([]spec.Notice{}, a.Notices...); w.failed && (result.Stdout != "" || result.Stderr != "") {
		result.Notices = w.explain(result.Notices, result.Stdout, result.Stderr)
	}
	return result, err
}

// settings are the caller's, or else those of whoever started the session.
func settings(s *dispatch.Stream) map[string]string {
	if s != nil && len(s.Settings) > 0 {
		return s.Settings
	}
	return personal.Settings("")
}

// terminalName keeps TERM to what a terminal's name can be.
func terminalName(name string) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-._"
	if name == "" || len(name) > 64 || strings.Trim(name, letters) != "" {
		return "xterm"
	}
	return name
}

func explainLoss(a *admitted, err error) error {
	select {
	case <-a.Session.Stopping():
		return spec.Errorf(spec.RealmStopping, "the session was ended while the command ran").WithHint("check what the command had done before you run it again")
	default:
		a.Session.AwaitLoss(a.Box)
		return err
	}
}

// execute returns a result, perhaps with an error, once the command has started.
func (w *work) execute(ctx context.Context, command sandbox.Command, p *tool.ExecParams) (*tool.ExecResult, error) {
	if command.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, command.Timeout)
		defer cancel()
	}
	process, err := w.Box.Run(ctx, command)
	if err != nil {
		return nil, timedOut(err, p)
	}
	result := &tool.ExecResult{}
	streams := process.Streams
	if w.Stream == nil {
		// Deferred first, so that it runs after the capture has finished. Once released, the
		// supervisor reads and discards what is left in the pipes.
		defer process.Release()
	}
	if w.Stream == nil || w.Stream.Capture {
		defer capture.Outputs(streams[1], streams[2])(result)
		streams = streams[:1]
	}
	switch {
	case w.Stream == nil && p.Stdin == "":
		streams[0].Close()
	case w.Stream == nil:
		defer streams[0].Close()
		go feed(streams[0], p.Stdin)
	default:
		go relay(w.Stream, process)
		if err := w.Stream.Open(streams...); err != nil {
			process.Kill()
			return nil, err
		}
	}
	exit, err := process.Wait(ctx)
	if err != nil {
		process.Kill()
		dying, cancel := context.WithTimeout(context.WithoutCancel(ctx), job.KillLimit)
		defer cancel()
		_, _ = process.Wait(dying)
		exit.Code, exit.Signal = 128+int(unix.SIGKILL), unix.SIGKILL
	}
	result.ExitCode, w.Notices = exit.Code, slices.Concat(w.Notices, exit.Notices, w.standInNotices(exit))
	if exit.Signal != 0 {
		result.Signal = cmp.Or(unix.SignalName(exit.Signal), fmt.Sprintf("SIG%d", exit.Signal))
	}
	return result, timedOut(err, p)
}

func feed(stdin *os.File, input string) {
	// A command is free not to read its input.
	_, _ = io.WriteString(stdin, input)
	stdin.Close()
}

func timedOut(err error, p *tool.ExecParams) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return spec.Errorf(spec.ToolTimeout, "the command was killed after its timeout of %v", time.Duration(p.TimeoutMs)*time.Millisecond)
	}
	return err
}

// relay passes on what the client asks until it has finished with the command.
func relay(s *dispatch.Stream, process *sandbox.Process) {
	for {
		select {
		case in := <-s.Inputs:
			if in.Signal != 0 {
				process.Signal(in.Signal)
			} else {
				process.CloseOutput(in.CloseOutput)
			}
		case <-s.Finished:
			// If the client vanished, its command may still run, so kill it. To kill one that has
			// exited does nothing.
			process.Kill()
			process.Release()
			return
		}
	}
}
