package acp

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// maxTerminalBytes of a terminal's output are kept, unless the agent asks for less.
const maxTerminalBytes = 1 << 20

// terminalRequest is the parameters of terminal/create.
type terminalRequest struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
	Env     []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"env"`
	Cwd             string  `json:"cwd"`
	OutputByteLimit *uint64 `json:"outputByteLimit"`
}

// importEnv reads variables from stdin. The exec tool takes no environment,
// and in argv they would be written to the audit log.
const importEnv = `eval "$(cat)"` + "\n"

func (p *terminalRequest) command() (client.Command, error) {
	c := client.Command{ExecParams: tool.ExecParams{Cwd: p.Cwd}, Background: true}
	var exports strings.Builder
	for _, v := range p.Env {
		const first = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
		if strings.IndexAny(v.Name, first) != 0 || strings.Trim(v.Name, first+"0123456789") != "" || strings.ContainsRune(v.Value, 0) {
			return c, spec.Errorf(spec.SchemaInvalid, "%.64q cannot be set as a variable", v.Name)
		}
		fmt.Fprintf(&exports, "export %s='%s'\n", v.Name, strings.ReplaceAll(v.Value, "'", `'\''`))
	}
	// Editors run the command through a shell, and agents send whole lines.
	isScript := len(p.Args) == 0 && strings.ContainsAny(p.Command, " \t\n;|&<>$")
	switch c.Input = strings.NewReader(exports.String()); {
	case p.Command == "":
		return c, spec.Errorf(spec.SchemaInvalid, "terminal/create needs a command")
	case isScript && len(p.Env) > 0:
		c.Script = importEnv + p.Command
	case isScript:
		c.Script = p.Command
	case len(p.Env) > 0:
		c.Argv = append([]string{"sh", "-c", importEnv + `exec "$@"`, "sh", p.Command}, p.Args...)
	default:
		c.Argv = append([]string{p.Command}, p.Args...)
	}
	return c, nil
}

type exitStatus struct {
	ExitCode *int    `json:"exitCode"`
	Signal   *string `json:"signal"`
}

type terminalOutput struct {
	Output     string      `json:"output"`
	Truncated  bool        `json:"truncated"`
	ExitStatus *exitStatus `json:"exitStatus,omitzero"`
}

// terminal is a command and the end of its output.
type terminal struct {
	kill context.CancelFunc
	// done is closed after exit is set and the editor has seen the output.
	done  chan struct{}
	limit int

	mu    sync.Mutex
	tail  []byte
	total int64
	exit  *exitStatus
	// show, if set, brings the editor's copy of the output up to date.
	show func()
}

func startTerminal(ctx context.Context, c *client.Client, p *terminalRequest) (*terminal, error) {
	command, err := p.command()
	if err != nil {
		return nil, err
	}
	t := &terminal{done: make(chan struct{}), limit: maxTerminalBytes}
	if p.OutputByteLimit != nil {
		t.limit = int(min(*p.OutputByteLimit, maxTerminalBytes))
	}
	ctx, t.kill = context.WithCancel(ctx)
	command.Stdout = t
	process, err := c.Exec(ctx, command)
	if err != nil {
		t.kill()
		return nil, err
	}
	go func() { t.end(process.Wait()) }()
	return t, nil
}

func (t *terminal) end(result tool.ExecResult, err error) {
	defer close(t.done)
	defer t.kill()
	exit := &exitStatus{ExitCode: &result.ExitCode}
	if result.Signal != "" {
		exit = &exitStatus{Signal: &result.Signal}
	}
	if err != nil {
		exit = &exitStatus{Signal: new("SIGKILL")}
		if spec.CodeOf(err) != spec.Cancelled {
			fmt.Fprintf(t, "realm: %s\n", failure(err))
		}
	}
	for _, n := range result.Notices {
		fmt.Fprintf(t, "realm: %s\n", strings.TrimSuffix(n.Message+"; "+n.Hint, "; "))
	}
	t.mu.Lock()
	t.exit = exit
	show := t.show
	t.mu.Unlock()
	if show != nil {
		show()
	}
}

func (t *terminal) wait(ctx context.Context) (any, error) {
	select {
	case <-t.done:
		return t.exit, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (t *terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total += int64(len(p))
	// Letting it grow to twice the limit keeps the copying linear.
	if t.tail = append(t.tail, p...); len(t.tail) > 2*t.limit {
		t.tail = append(t.tail[:0], t.tail[len(t.tail)-t.limit:]...)
	}
	return len(p), nil
}

// output holds whole characters only, as ACP requires.
func (t *terminal) output() terminalOutput {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept, truncated := t.tail[max(0, len(t.tail)-t.limit):], t.total > int64(t.limit)
	for n := 1; truncated && n < utf8.UTFMax && len(kept) > 0 && !utf8.RuneStart(kept[0]); n++ {
		kept = kept[1:]
	}
	// The rest of the last character may be on its way.
	for i := len(kept) - 1; t.exit == nil && i >= max(0, len(kept)-utf8.UTFMax); i-- {
		if utf8.RuneStart(kept[i]) {
			if !utf8.FullRune(kept[i:]) {
				kept = kept[:i]
			}
			break
		}
	}
	// U+FFFD takes three bytes and could push the output past its limit, so invalid bytes become "?".
	return terminalOutput{Output: strings.ToValidUTF8(string(kept), "?"), Truncated: truncated, ExitStatus: t.exit}
}
