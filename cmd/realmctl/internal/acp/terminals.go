package acp

import (
	"context"
	"crypto/rand"

	"realm/cmd/realmctl/internal/jsonrpc"
	"realm/shim/client"
	"realm/spec"
)

// maxTerminals may exist at once, until the agent releases some.
const maxTerminals = 64

// terminals serves terminal/* from the sandbox. Ending ctx kills them all.
// Only the goroutine that reads the agent uses it.
type terminals struct {
	ctx    context.Context
	client *client.Client
	editor *jsonrpc.Conn
	byID   map[string]*terminal
}

func newTerminals(ctx context.Context, c *client.Client, editor *jsonrpc.Conn) *terminals {
	return &terminals{ctx: ctx, client: c, editor: editor, byID: map[string]*terminal{}}
}

func (ts *terminals) create(params jsonrpc.Raw) (any, error) {
	var p terminalRequest
	if err := jsonrpc.Decode(params, &p); err != nil {
		return nil, err
	}
	if len(ts.byID) >= maxTerminals {
		return nil, spec.Errorf(spec.LimitExceeded, "there are already %d terminals", maxTerminals).WithHint("release some with terminal/release")
	}
	t, err := startTerminal(ts.ctx, ts.client, &p)
	if err != nil {
		return nil, err
	}
	id := rand.Text()
	ts.byID[id] = t
	return object{"terminalId": id}, nil
}

func (ts *terminals) named(params jsonrpc.Raw) (id string, t *terminal, err error) {
	var p struct {
		TerminalID string `json:"terminalId"`
	}
	if err := jsonrpc.Decode(params, &p); err != nil {
		return "", nil, err
	}
	if t = ts.byID[p.TerminalID]; t == nil {
		return "", nil, spec.Errorf(spec.NotFound, "there is no terminal %.64q", p.TerminalID)
	}
	return p.TerminalID, t, nil
}

// use serves terminal/output, terminal/kill and terminal/release.
func (ts *terminals) use(m jsonrpc.Message) (any, error) {
	id, t, err := ts.named(m.Params)
	if err != nil {
		return nil, err
	}
	if m.Method == "terminal/output" {
		return t.output(), nil
	}
	t.kill()
	if <-t.done; m.Method == "terminal/release" {
		delete(ts.byID, id)
	}
	return object{}, nil
}

// inline replaces the terminals in a tool call's content, which the editor has
// never heard of, with their output: now, and again when each ends.
func (ts *terminals) inline(params jsonrpc.Raw) jsonrpc.Raw {
	var p, call members
	var content []jsonrpc.Raw
	if jsonrpc.Decode(params, &p) != nil {
		return params
	}
	holder := "update"
	if p[holder] == nil {
		holder = "toolCall"
	}
	if jsonrpc.Decode(p[holder], &call) != nil || call["content"].Kind() != '[' || jsonrpc.Decode(call["content"], &content) != nil {
		return params
	}
	embedded := map[int]*terminal{}
	for i, block := range content {
		var b struct {
			Type       string `json:"type"`
			TerminalID string `json:"terminalId"`
		}
		if jsonrpc.Decode(block, &b) == nil && b.Type == "terminal" {
			embedded[i] = ts.byID[b.TerminalID]
		}
	}
	if len(embedded) == 0 {
		return params
	}
	sessionID, callID := p["sessionId"], call["toolCallId"]
	for _, t := range embedded {
		// show holds on to content until the terminal is released, so an oversized update gets no show.
		if t != nil && len(params) <= maxTerminalBytes {
			t.mu.Lock()
			t.show = func() {
				ts.editor.Notify("session/update", object{"sessionId": sessionID, "update": object{
					"sessionUpdate": "tool_call_update", "toolCallId": callID, "content": render(content, embedded),
				}})
			}
			t.mu.Unlock()
		}
	}
	call["content"] = jsonrpc.Encode(render(content, embedded))
	p[holder] = jsonrpc.Encode(call)
	return jsonrpc.Encode(p)
}

// render shows each terminal once, however often the content names it, and
// leaves out those that do not exist.
func render(content []jsonrpc.Raw, embedded map[int]*terminal) []any {
	var blocks []any
	shown := map[*terminal]bool{nil: true}
	for i, block := range content {
		if t, isTerminal := embedded[i]; !isTerminal {
			blocks = append(blocks, block)
		} else if !shown[t] {
			shown[t] = true
			blocks = append(blocks, object{"type": "content", "content": textBlock(fenced(t.output().Output))})
		}
	}
	return blocks
}
