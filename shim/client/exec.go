package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"realm/internal/cause"
	"realm/internal/personal"
	"realm/shim/internal/lite"
	"realm/shim/internal/pump"
	"realm/shim/tool"
	"realm/spec"
)

// Command is a streamed exec.
type Command struct {
	tool.ExecParams
	// Input is read until it ends or fails, even past the command's exit. Nil
	// means none.
	Input io.Reader
	// With a nil Stderr, Stdout gets both, in their order. With a nil Stdout, the
	// result has both, bounded as for Call.
	Stdout, Stderr io.Writer
	Terminal       *tool.Terminal
	// Background is for a command that lives alongside the user's own work, as a hosted
	// agent does. Without the write gate, a path that appears meanwhile is not taken for its own.
	Background bool
	// Progress is as in Request.
	Progress func(message string)
	// Sent, if set, runs while the shim starts the command, and before any stream is copied.
	Sent func()
	// Join, as the first use of a client from Connect, also does what Open does for Lingering, and
	// so saves a round trip. Exec fails with ErrNotJoined unless the session is active and Open would succeed.
	// If ctx ends before the shim has answered, so does the connection.
	Join bool
}

// Process is a running command. Wait must follow.
type Process struct {
	stream  *Stream
	command []string
	outputs []*os.File
	copying sync.WaitGroup
	// copyErrs has one place for each output.
	copyErrs [2]error
	tails    [2]cause.Tail
}

// Exec starts a command. Its streams are binary-clean, and a slow reader slows
// it down rather than filling memory. Ending ctx kills it.
func (c *Client) Exec(ctx context.Context, command Command) (*Process, error) {
	stdio := &lite.Stdio{Capture: command.Stdout == nil, MergeStderr: command.Stdout != nil && command.Stderr == nil, Background: command.Background}
	if t := command.Terminal; t != nil {
		stdio.Terminal = &lite.Terminal{Rows: uint32(t.Rows), Columns: uint32(t.Columns), Name: string([]rune(t.Name))}
	}
	stdio.Settings = personal.Settings(stdio.Terminal.GetName())
	// So that a caller with no setting is not taken for one that sends none.
	stdio.Settings["LANG"] = cmp.Or(stdio.Settings["LANG"], "C.UTF-8")
	if slices.ContainsFunc(command.Argv, func(arg string) bool { return !utf8.ValidString(arg) }) {
		for _, arg := range command.Argv {
			stdio.Argv = append(stdio.Argv, []byte(arg))
		}
		command.Argv = nil
	}
	s, err := c.stream(ctx, Request{Tool: "exec", Params: command.ExecParams, Progress: command.Progress}, opening{stdio, command.Sent, command.Join})
	if err != nil {
		return nil, err
	}
	if len(s.Files) == 0 {
		defer s.Close()
		return nil, s.Wait(nil)
	}
	p := &Process{stream: s, command: append([]string{command.Script}, command.Argv...), outputs: s.Files}
	if command.Terminal == nil {
		p.outputs = s.Files[1:]
	}
	go p.feed(command.Input, command.Terminal == nil)
	for i, output := range p.outputs {
		p.copying.Go(func() { p.copyErrs[i] = p.deliver([]io.Writer{command.Stdout, command.Stderr}[i], output, int32(i+1)) })
	}
	return p, nil
}

func (p *Process) feed(input io.Reader, isPipe bool) {
	stdin := p.stream.Files[0]
	if input != nil {
		// A command is free not to read its input.
		_, _ = io.Copy(stdin, input)
	}
	if isPipe {
		stdin.Close()
	}
}

// deliver leaves the command to meet a reader that has gone as it would on
// the host: with SIGPIPE.
func (p *Process) deliver(dst io.Writer, src *os.File, number int32) error {
	err := pump.CopyAndShow(dst, src, &p.tails[number-1])
	if err == nil {
		return nil
	}
	src.Close()
	p.stream.rpc.Send(&lite.StreamInput{Input: &lite.StreamInput_CloseOutput{CloseOutput: number}})
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return spec.Errorf(spec.IOFailed, "cannot deliver the command's output: %w", err)
}

// Signal goes to the command's process group.
func (p *Process) Signal(signal syscall.Signal) {
	p.stream.rpc.Send(&lite.StreamInput{Input: &lite.StreamInput_Signal{Signal: int32(signal)}})
}

// Resize changes the size of the command's terminal.
func (p *Process) Resize(rows, columns uint16) {
	if raw, err := p.stream.Files[0].SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
		})
	}
}

// Exited is closed when the command has ended, though its output may still be
// on its way to a slow reader.
func (p *Process) Exited() <-chan struct{} { return p.stream.done }

// Wait returns when the command has exited and all that it wrote before then
// is delivered. A background process that holds its output delays nothing.
func (p *Process) Wait() (tool.ExecResult, error) {
	defer p.stream.Close()
	var result tool.ExecResult
	err := p.stream.Wait(&result)
	for _, output := range p.outputs {
		pump.Finish(output)
	}
	p.copying.Wait()
	if err == nil && result.ExitCode != 0 && len(p.outputs) > 0 {
		result.Notices = p.explain(result.Notices)
	}
	return result, cmp.Or(err, p.copyErrs[0], p.copyErrs[1])
}

// explain asks about what the output points to, which only this side has seen.
func (p *Process) explain(notices []spec.Notice) []spec.Notice {
	var answer cause.Answer
	tail := p.tails[0].String() + p.tails[1].String()
	if clues := cause.Read(tail).In(p.command); !clues.Empty() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		// An older shim has no such tool, and the result stands without it.
		_ = p.stream.client.Call(ctx, Request{Tool: cause.Tool, Params: clues}, &answer)
	}
	return cause.Order(answer.Notices, notices, tail)
}
