package acp

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"realm/cmd/realmctl/internal/agent"
	"realm/cmd/realmctl/internal/jsonrpc"
	"realm/shim/client"
	"realm/spec"
)

const (
	toolMethod = "_realm/tool"
	// maxConversations bounds the ACP sessions, which all share one Realm session.
	maxConversations = 1024
	usage            = "Realm has no model. Send /status or /retry, or run an agent in the sandbox with `realmctl acp -- AGENT`."
)

// server is Realm as an agent of its own.
type server struct {
	options client.Options
	session *agent.Session
	editor  *jsonrpc.Conn
	work    *work
	watcher watcher

	// conversations is used only by the goroutine that reads.
	conversations map[string]*conversation
}

// conversation is an ACP session. Ending ctx ends the calls made in it so far.
type conversation struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// Serve answers an editor until in ends, and then finishes the calls under way
// if out still has a reader. The workspace's session is opened when a call
// first needs it, and left on return.
func Serve(ctx context.Context, options client.Options, in io.Reader, out *os.File) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &server{
		options: options, session: agent.NewSession(options), editor: jsonrpc.NewConn(out),
		work: newWork(ctx), conversations: map[string]*conversation{},
	}
	s.watcher = watcher{ctx: ctx, session: s.session, editor: s.editor}
	defer s.session.Close()
	err := s.editor.Serve(in, s.handle)
	go func() {
		awaitHangUp(out)
		cancel()
	}()
	s.work.running.Wait()
	s.watcher.stop()
	return err
}

// awaitHangUp returns when the other end of a pipe or socket is closed, which
// poll reports without being asked. For a file it never does.
func awaitHangUp(f *os.File) {
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(f.Fd())}}, -1); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func (s *server) handle(m jsonrpc.Message, reply jsonrpc.Reply) {
	if reply == nil {
		s.notified(m)
		return
	}
	var err error
	switch m.Method {
	case "initialize":
		err = s.initialize(m, reply)
	case "session/new":
		err = s.newConversation(m, reply)
	case "session/prompt":
		err = s.prompt(m, reply)
	case toolMethod, "realm/tool":
		err = s.callTool(m, reply)
	case "_realm/watch":
		s.work.start(m.ID, reply, s.watcher.watch)
	default:
		err = methodNotFound(m.Method)
	}
	if err != nil {
		reply(nil, failure(err))
	}
}

// notified serves a notification. It only cancels work and never runs a tool: a
// notification has no response, so the editor would not hear of a refusal.
func (s *server) notified(m jsonrpc.Message) {
	switch m.Method {
	case cancelRequest:
		s.work.cancel(m.Params)
	case "session/cancel":
		var p struct {
			SessionID string `json:"sessionId"`
		}
		_ = jsonrpc.Decode(m.Params, &p)
		if c := s.conversations[p.SessionID]; c != nil {
			c.cancel()
			c.ctx, c.cancel = context.WithCancel(context.Background())
		}
	}
}

func (s *server) initialize(m jsonrpc.Message, reply jsonrpc.Reply) error {
	var p struct {
		ProtocolVersion *uint16 `json:"protocolVersion"`
	}
	if jsonrpc.Decode(m.Params, &p) != nil || p.ProtocolVersion == nil {
		return spec.Errorf(spec.SchemaInvalid, "initialize needs a protocolVersion")
	}
	var tools []object
	for _, t := range agent.Tools() {
		tools = append(tools, object{"name": t.Name, "description": t.Description, "inputSchema": t.Input})
	}
	reply(object{
		"protocolVersion":   protocolVersion,
		"agentInfo":         object{"name": "realm", "title": "Realm", "version": spec.Version()},
		"authMethods":       []any{},
		"agentCapabilities": object{"_meta": object{"realm": object{"methods": []string{toolMethod, "_realm/watch"}, "tools": tools}}},
	}, nil)
	return nil
}

func (s *server) newConversation(m jsonrpc.Message, reply jsonrpc.Reply) error {
	var p struct {
		Cwd string `json:"cwd"`
	}
	if err := jsonrpc.Decode(m.Params, &p); err != nil {
		return err
	}
	target, err := s.options.Resolve()
	if err != nil {
		return err
	}
	if _, err := inside(p.Cwd, target.Workspace); err != nil {
		return err
	}
	if len(s.conversations) >= maxConversations {
		return spec.Errorf(spec.LimitExceeded, "this connection already has %d sessions", maxConversations).WithHint("use one of them, or restart the agent")
	}
	id, c := rand.Text(), &conversation{}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	s.conversations[id] = c
	reply(object{"sessionId": id}, nil)
	update(s.editor, id, object{"sessionUpdate": "available_commands_update", "availableCommands": []object{
		{"name": "status", "description": "Show the sandbox's state"},
		{"name": "retry", "description": "Read the policy again and restart a sandbox that failed"},
	}})
	return nil
}

func update(editor *jsonrpc.Conn, sessionID string, update object) {
	editor.Notify("session/update", object{"sessionId": sessionID, "update": update})
}

func textBlock(text string) object { return object{"type": "text", "text": text} }

// startIn is work.start for a request that session/cancel ends too.
func (s *server) startIn(sessionID string, m jsonrpc.Message, reply jsonrpc.Reply, serve func(context.Context) any) error {
	c := s.conversations[sessionID]
	if c == nil {
		return spec.Errorf(spec.NotFound, "there is no session %.64q", sessionID).WithHint("make one with session/new")
	}
	turn := c.ctx
	s.work.start(m.ID, reply, func(ctx context.Context) (any, error) {
		// Derive from turn and not from ctx, so that cancelling turn cancels this call
		// in the same instant. AfterFunc would do so a moment later.
		both, cancel := context.WithCancel(turn)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		return serve(both), nil
	})
	return nil
}

func (s *server) prompt(m jsonrpc.Message, reply jsonrpc.Reply) error {
	var p struct {
		SessionID string `json:"sessionId"`
		Prompt    []struct {
			Text string `json:"text"`
		} `json:"prompt"`
	}
	if err := jsonrpc.Decode(m.Params, &p); err != nil {
		return err
	}
	var said strings.Builder
	for _, block := range p.Prompt {
		said.WriteString(block.Text)
	}
	return s.startIn(p.SessionID, m, reply, func(ctx context.Context) any {
		answer := usage
		if command := strings.TrimSpace(said.String()); command == "/status" || command == "/retry" {
			answer = fenced(s.session.Call(ctx, command[1:], nil, nil).Text())
		}
		if ctx.Err() != nil {
			return object{"stopReason": "cancelled"}
		}
		update(s.editor, p.SessionID, object{"sessionUpdate": "agent_message_chunk", "content": textBlock(answer)})
		return object{"stopReason": "end_turn"}
	})
}

// fenced keeps text from being read as Markdown, which editors render.
func fenced(text string) string {
	longest, run := 2, 0
	for _, r := range text {
		if run++; r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "\n" + strings.TrimSuffix(text, "\n") + "\n" + fence + "\n"
}

// outcome is the result of _realm/tool. A refusal is one too, so that the
// output of a command that timed out can come with it.
type outcome struct {
	OK    bool        `json:"ok"`
	Value jsonrpc.Raw `json:"value,omitzero"`
	Error *spec.Error `json:"error,omitzero"`
	Text  string      `json:"text"`
}

func (s *server) callTool(m jsonrpc.Message, reply jsonrpc.Reply) error {
	var p struct {
		Tool      string      `json:"tool"`
		Params    jsonrpc.Raw `json:"params"`
		SessionID string      `json:"sessionId"`
	}
	if err := jsonrpc.Decode(m.Params, &p); err != nil {
		return err
	}
	if p.Tool == "" {
		return spec.Errorf(spec.SchemaInvalid, "%s needs a tool", m.Method).WithHint(`send {"tool": NAME, "params": {...}}`)
	}
	call := func(ctx context.Context) any {
		r := s.session.Call(ctx, p.Tool, []byte(p.Params), nil)
		return outcome{OK: r.Err == nil, Value: jsonrpc.Raw(r.Value), Error: r.Err, Text: r.Text()}
	}
	if p.SessionID != "" {
		return s.startIn(p.SessionID, m, reply, call)
	}
	s.work.start(m.ID, reply, func(ctx context.Context) (any, error) { return call(ctx), nil })
	return nil
}
