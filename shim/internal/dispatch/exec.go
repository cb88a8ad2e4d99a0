package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"realm/internal/personal"
	"realm/sandbox"
	"realm/shim/internal/audit"
	"realm/shim/tool"
	"realm/spec"
)

const (
	maxTimeoutMs = 365 * 24 * 3600 * 1000
	// maxArgBytes is the kernel's limit for one argument, less its NUL.
	maxArgBytes = 128<<10 - 1
	// killLimit is how long a killed command may take to be reported dead.
	killLimit = 3 * time.Second
	// runScript prefers bash, which is what agents write for.
	runScript = `if command -v bash >/dev/null; then exec bash -c "$1"; else exec sh -c "$1"; fi`
)

func (d *Dispatcher) checkExec(c *Call, p *tool.ExecParams) error {
	if c.Stream != nil && len(c.Stream.Argv) > 0 {
		p.Argv = c.Stream.Argv
	}
	describeExec(c.Detail, p)
	if c.command = p.Argv; p.Script != "" {
		c.command = []string{p.Script}
	}
	switch {
	case (len(p.Argv) == 0) == (p.Script == ""):
		return spec.Errorf(spec.SchemaInvalid, "exec takes either argv or script")
	case p.TimeoutMs < 0 || p.TimeoutMs > maxTimeoutMs:
		return spec.Errorf(spec.SchemaInvalid, "timeoutMs must be from 0 to %d", int64(maxTimeoutMs))
	case c.Stream != nil && p.Stdin != "":
		return spec.Errorf(spec.SchemaInvalid, "a streamed exec takes stdin through its descriptor")
	case c.Stream != nil && c.Stream.Capture && (c.Stream.Terminal != nil || c.Stream.MergeStderr):
		return spec.Errorf(spec.SchemaInvalid, "captured output goes with neither a terminal nor a merged stderr")
	case p.Script != "" && !d.session.Policy().ShellEnabled:
		return spec.Errorf(spec.ShellNotAllowed, "the policy does not allow scripts")
	}
	if err := checkArguments(append([]string{p.Script, p.Cwd}, p.Argv...)); err != nil {
		return err
	}
	// By name only: links are followed inside, where they cannot lead out.
	if !filepath.IsAbs(p.Cwd) {
		p.Cwd = filepath.Join(d.session.Root, p.Cwd)
	}
	if p.Cwd = d.session.Workspace().Unalias(filepath.Clean(p.Cwd)); !spec.Within(p.Cwd, d.session.Root) {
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

func (d *Dispatcher) exec(ctx context.Context, c *Call, p *tool.ExecParams) (any, error) {
	command, how := sandbox.Command{Argv: p.Argv, Dir: p.Cwd, Call: c.Number, Settings: c.settings()}, byCommand
	command.Timeout = time.Duration(p.TimeoutMs) * time.Millisecond
	if p.Script != "" {
		command.Argv = []string{"sh", "-c", runScript, "sh", p.Script}
	}
	if c.agent = d.agents.of(c); c.agent != nil {
		command.Env, command.StopMark, how = c.agent.env, c.agent.stopMark, byInteractive
	}
	if s := c.Stream; s != nil {
		if command.MergeStderr = s.MergeStderr; s.Background {
			how = byInteractive
		}
		if t := s.Terminal; t != nil {
			command.Terminal, how = &sandbox.Terminal{Rows: t.Rows, Columns: t.Columns, Name: terminalName(t.Name)}, byInteractive
		}
	}
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	var result *tool.ExecResult
	err := d.observed(ctx, c, how, func() (err error) {
		result, err = d.execute(ctx, c, command, p)
		c.failed = result == nil || result.ExitCode != 0
		return err
	})
	if spec.CodeOf(err) == spec.SandboxLost {
		err = d.explainLoss(c.box, err)
	}
	if result == nil {
		return nil, err
	}
	c.Detail["exitCode"] = result.ExitCode
	if result.Notices = append([]spec.Notice{}, c.Notices...); c.failed && (result.Stdout != "" || result.Stderr != "") {
		result.Notices = d.explain(result.Notices, result.Stdout, result.Stderr)
	}
	return result, err
}

// settings are the caller's, or else those of whoever started the session.
func (c *Call) settings() map[string]string {
	if c.Stream != nil && len(c.Stream.Settings) > 0 {
		return c.Stream.Settings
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

func (d *Dispatcher) explainLoss(box *sandbox.Sandbox, err error) error {
	select {
	case <-d.session.Stopping():
		return spec.Errorf(spec.RealmStopping, "the session was ended while the command ran").WithHint("check what the command had done before you run it again")
	default:
		d.session.AwaitLoss(box)
		return err
	}
}

// execute returns a result, perhaps with an error, once the command has started.
func (d *Dispatcher) execute(ctx context.Context, c *Call, command sandbox.Command, p *tool.ExecParams) (*tool.ExecResult, error) {
	if command.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, command.Timeout)
		defer cancel()
	}
	process, err := c.box.Run(ctx, command)
	if err != nil {
		return nil, timedOut(err, p)
	}
	result := &tool.ExecResult{}
	streams := process.Streams
	if c.Stream == nil {
		// After the capture has finished, since the supervisor then drains the pipes.
		defer process.Release()
	}
	if c.Stream == nil || c.Stream.Capture {
		defer capture(streams[1:])(result)
		streams = streams[:1]
	}
	if c.Stream == nil {
		defer streams[0].Close()
		go feed(streams[0], p.Stdin)
	} else {
		go relay(c.Stream, process)
		if err := c.Stream.Open(streams...); err != nil {
			process.Kill()
			return nil, err
		}
	}
	exit, err := process.Wait(ctx)
	if err != nil {
		process.Kill()
		dying, cancel := context.WithTimeout(context.WithoutCancel(ctx), killLimit)
		defer cancel()
		_, _ = process.Wait(dying)
		exit.Code, exit.Signal = 128+int(unix.SIGKILL), unix.SIGKILL
	}
	result.ExitCode, c.Notices = exit.Code, slices.Concat(c.Notices, exit.Notices, d.standInNotices(c, exit))
	if exit.Signal != 0 {
		result.Signal = cmp.Or(unix.SignalName(exit.Signal), fmt.Sprintf("SIG%d", exit.Signal))
	}
	return result, timedOut(err, p)
}

func timedOut(err error, p *tool.ExecParams) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return spec.Errorf(spec.ToolTimeout, "the command was killed after its timeout of %v", time.Duration(p.TimeoutMs)*time.Millisecond)
	}
	return err
}

// relay passes on what the client asks until it has finished with the command.
func relay(s *Stream, process *sandbox.Process) {
	for {
		select {
		case in := <-s.Inputs:
			if in.Signal != 0 {
				process.Signal(in.Signal)
			} else {
				process.CloseOutput(in.CloseOutput)
			}
		case <-s.Finished:
			// A client that vanished has its command killed first; one that
			// exited is past killing.
			process.Kill()
			process.Release()
			return
		}
	}
}
