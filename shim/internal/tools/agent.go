package tools

import (
	"context"
	"net"
	"sync"
	"time"

	"realm/hostfs/checkpoint"
	"realm/internal/launch"
	"realm/internal/redact"
	"realm/sandbox"
	"realm/shim/internal/audit"
	"realm/shim/internal/dispatch"
	"realm/shim/internal/mark"
	"realm/shim/internal/session"
	"realm/shim/tool"
	"realm/spec"
)

const (
	// marksPerMinute is far above what a model can ask for, and bounds what a command can add to the logs.
	marksPerMinute = 1200
	summaryPaths   = 5
)

// hostedAgent is what the commands of one connection run as.
type hostedAgent struct {
	all            *agents
	name, stopMark string
	env            map[string]string
	// all's lock guards the rest. callID and span are of its last command.
	callID string
	span   *checkpoint.Span
	// marks counts those since the minute began.
	marks  int
	minute time.Time
}

// agents knows the connections that host one, and their running commands.
type agents struct {
	mu       sync.Mutex
	byClient map[*dispatch.Client]*hostedAgent
	byCall   map[uint64]*hostedAgent
	listener net.Listener
}

// of returns the agent that a connection hosts, or nil.
func (g *agents) of(client *dispatch.Client) *hostedAgent {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.byClient[client]
}

func checkAgent(r *request, p *launch.Params) error {
	r.Detail["target"] = clip(p.Name)
	return nil
}

func (g *agents) prepare(ctx context.Context, a *admitted, p *launch.Params) (any, error) {
	setup, err := a.Session.PrepareAgent(ctx, a.ID, p)
	if err != nil {
		return nil, err
	}
	s, id, client := a.Session, a.ID, a.Client
	go func() {
		<-client.Gone
		g.mu.Lock()
		delete(g.byClient, client)
		g.mu.Unlock()
		s.DismissAgent(id)
	}()
	a.Detail["target"] = clip(p.Name) + ": " + redact.Text(describeGrants(spec.Grants{EgressAllow: setup.Grants.Entries}))
	// Made afresh each time, since a command can remove it and a retry brings another /run.
	listener, err := a.Box.ListenUnix(mark.Socket)
	if err != nil {
		return nil, spec.Errorf(spec.IOFailed, "cannot listen at %s inside: %w", mark.Socket, err).WithHint("remove what a command has put there, and try again")
	}
	go mark.Serve(listener, func(from net.Conn, unsafe mark.Mark) error { return g.takeMark(s, from, unsafe) })
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener == nil {
		g.byClient, g.byCall = map[*dispatch.Client]*hostedAgent{}, map[uint64]*hostedAgent{}
	} else {
		// Another agent's hook may have just connected to the old socket, so that is closed a
		// little later.
		old := g.listener
		time.AfterFunc(time.Second, func() { old.Close() })
	}
	g.listener, g.byClient[client] = listener, &hostedAgent{all: g, name: p.Name, stopMark: p.StopMark, env: setup.Env}
	return launch.Prepared{Notices: setup.Notices, Argv: setup.Argv}, nil
}

// hearMarks is the observer that lets an agent's processes label its steps.
func (w *work) hearMarks(_ context.Context) (func(), error) {
	if w.agent == nil {
		return func() {}, nil
	}
	g := w.agent.all
	g.mu.Lock()
	defer g.mu.Unlock()
	g.byCall[w.Number], w.agent.callID, w.agent.span = w.agent, w.ID, w.span
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.byCall, w.Number)
	}, nil
}

func (g *agents) takeMark(s *session.Session, from net.Conn, unsafe mark.Mark) error {
	release, err := s.Hold()
	if err != nil {
		return err
	}
	defer release()
	agent, err := g.marking(sandbox.CallOfPeer(from))
	if err != nil {
		return err
	}
	kind, label := checkpoint.Mark(unsafe.Kind), clip(audit.Command([]string{unsafe.Label}))
	if agent.span.Mark(kind, label); kind != checkpoint.MarkPrompt && kind != checkpoint.MarkTool {
		return nil
	}
	return s.Log.Append(tool.AuditLine{
		Phase: tool.PhaseResult, Tool: "mark", Client: "agent", Outcome: tool.OutcomeOK,
		Detail: map[string]any{"kind": unsafe.Kind, "target": label, "by": agent.callID, "agent": agent.name},
	}, false)
}

// marking counts a mark, and returns the agent as it is now.
func (g *agents) marking(call uint64) (hostedAgent, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	agent := g.byCall[call]
	if agent == nil {
		return hostedAgent{}, mark.ErrNoAgent
	}
	if time.Since(agent.minute) > time.Minute {
		agent.minute, agent.marks = time.Now(), 0
	}
	if agent.marks++; agent.marks > marksPerMinute {
		return hostedAgent{}, spec.Errorf(spec.LimitExceeded, "an agent can make %d marks a minute", marksPerMinute)
	}
	return *agent, nil
}

func (g *agents) summarize(ctx context.Context, a *admitted, _ *struct{}) (any, error) {
	summary := launch.Summary{Paths: []string{}}
	if agent := g.of(a.Client); agent != nil {
		g.mu.Lock()
		summary.CallID, summary.Recorded = agent.callID, agent.span != nil
		g.mu.Unlock()
	}
	if !summary.Recorded {
		return summary, nil
	}
	history, err := a.Session.Checkpoints().History()
	if err != nil {
		return nil, err
	}
	listing, err := history.List(nil)
	if err != nil {
		return nil, err
	}
	for _, r := range listing.Records {
		if r.CallID == summary.CallID && r.Counts != (checkpoint.Counts{}) {
			summary.LastStep, summary.LastTurn = r.ID, r.Turn
		}
	}
	if summary.LastStep == 0 {
		return summary, nil
	}
	diff, err := history.Diff(ctx, checkpoint.DiffRequest{Call: summary.CallID, Judge: a.Session.Judge(), Progress: a.Progress})
	if err != nil {
		return nil, err
	}
	summary.ChangeCounts = tool.ChangeCounts(diff.Counts)
	for _, f := range diff.Files[:min(len(diff.Files), summaryPaths)] {
		summary.Paths = append(summary.Paths, validText(f.Path))
	}
	for _, note := range diff.LeftOut {
		if note.Reason != checkpoint.GitFolder && len(summary.LeftOut) < summaryPaths {
			summary.LeftOut = append(summary.LeftOut, validText(note.Path))
		}
	}
	return summary, nil
}
