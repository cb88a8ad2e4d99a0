package acp

import (
	"context"
	"io"
	"time"

	"realm/cmd/realmctl/internal/jsonrpc"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// grace is how long an agent may go on after the editor has closed its side.
const grace = 2 * time.Second

// relay stands between an editor and an agent in the sandbox.
type relay struct {
	client            *client.Client
	toEditor, toAgent *route
	// work is what the agent has asked of Realm.
	work      *work
	terminals *terminals
}

// Host runs an agent in c's sandbox, and relays it to the editor on in and
// out until either ends. The agent's stderr goes to log.
func Host(ctx context.Context, c *client.Client, command tool.ExecParams, in io.Reader, out, log io.Writer) (tool.ExecResult, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	input := newInbox(func() {
		cancel(spec.Errorf(spec.LimitExceeded, "the agent left over %d bytes of its input unread", maxUnread).WithHint("check that it is an ACP agent"))
	})
	defer input.close()
	output, outputEnd := io.Pipe()
	process, err := c.Exec(ctx, client.Command{ExecParams: command, Background: true, Input: input, Stdout: outputEnd, Stderr: log})
	if err != nil {
		return tool.ExecResult{}, err
	}
	r := &relay{client: c, toEditor: newRoute(out), toAgent: newRoute(input), work: newWork(ctx)}
	r.terminals = newTerminals(ctx, c, r.toEditor.Conn)

	go func() {
		_ = r.toEditor.Serve(in, r.fromEditor)
		input.close()
		time.AfterFunc(grace, func() { cancel(io.EOF) })
	}()
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		_ = r.toAgent.Serve(output, r.fromAgent)
	}()

	result, err := process.Wait()
	_ = outputEnd.Close()
	<-relayed
	cause := context.Cause(ctx)
	cancel(nil)
	r.work.running.Wait()
	switch {
	case cause == io.EOF: //nolint:errorlint // It is set just above, unwrapped.
		// Ending an agent whose editor has left is no failure.
		result.ExitCode, err = 0, nil
	case cause != nil:
		err = cause
	}
	if err != nil {
		r.toAgent.abandon(failure(err))
	} else {
		r.toAgent.abandon(jsonrpc.Errorf(jsonrpc.InternalError, "the agent exited with status %d", result.ExitCode))
	}
	return result, err
}

func (r *relay) fromEditor(m jsonrpc.Message, reply jsonrpc.Reply) {
	var err error
	switch m.Method {
	case "":
		r.toEditor.takeResponse(m)
		return
	case "initialize":
		if m.Params, err = offer(m.Params); reply != nil {
			reply = screenIntroduction(reply)
		}
	case "session/list":
		// Here cwd only filters the list and opens no session, so it need not lie in the workspace.
	default:
		m.Params, err = confine(m.Params, r.client.Target().Workspace)
	}
	if err == nil {
		r.toAgent.forward(m, reply)
	} else if reply != nil {
		reply(nil, failure(err))
	}
}

// fromAgent passes on only what is known to do no more than inform or ask the
// user. An editor's own extensions, and the MCP servers that it offers over
// ACP, act on the host.
func (r *relay) fromAgent(m jsonrpc.Message, reply jsonrpc.Reply) {
	switch m.Method {
	case "":
		r.toAgent.takeResponse(m)
	case cancelRequest:
		if !r.work.cancel(m.Params) {
			r.toEditor.forward(m, reply)
		}
	case "session/update", "session/request_permission":
		m.Params = r.terminals.inline(m.Params)
		r.toEditor.forward(m, reply)
	case "elicitation/create", "elicitation/complete":
		r.toEditor.forward(m, reply)
	default:
		if reply != nil {
			r.serve(m, reply)
		}
	}
}

// serve takes the agent's requests one at a time, apart from waits. That keeps
// a read behind the write before it, and bounds what the agent can make this
// process, which is outside the sandbox's limits, hold in memory.
func (r *relay) serve(m jsonrpc.Message, reply jsonrpc.Reply) {
	var result any
	var err error
	switch m.Method {
	case "fs/read_text_file":
		result, err = readTextFile(r.work.ctx, r.client, m.Params)
	case "fs/write_text_file":
		result, err = writeTextFile(r.work.ctx, r.client, m.Params)
	case "terminal/create":
		result, err = r.terminals.create(m.Params)
	case "terminal/output", "terminal/kill", "terminal/release":
		result, err = r.terminals.use(m)
	case "terminal/wait_for_exit":
		var t *terminal
		if _, t, err = r.terminals.named(m.Params); err == nil {
			r.work.start(m.ID, reply, t.wait)
			return
		}
	default:
		err = methodNotFound(m.Method)
	}
	reply(result, failure(err))
}
