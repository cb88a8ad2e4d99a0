package dispatch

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
	"realm/shim/internal/mark"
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
	name, stopMark string
	env            map[string]string
	// The agents' lock guards the rest. callID and span are of its last command.
	callID string
	span   *checkpoint.Span
	// marks counts those since the minute began.
	marks  int
	minute time.Time
}

// agents knows the connections that host one, and their running commands.
type agents struct {
	mu       sync.Mutex
	byClient map[*Client]*hostedAgent
	byCall   map[uint64]*hostedAgent
	listener net.Listener
}

func (a *agents) of(c *Call) *hostedAgent {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.byClient[c.Client]
}

func checkAgent(c *Call, p *launch.Params) error {
	c.Detail["target"] = clip(p.Name)
	return nil
}

func (d *Dispatcher) prepareAgent(ctx context.Context, c *Call, p *launch.Params) (any, error) {
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	setup, err := d.session.PrepareAgent(ctx, c.ID, p)
	if err != nil {
		return nil, err
	}
	a, id, client := &d.agents, c.ID, c.Client
	go func() {
		<-client.Gone
		a.mu.Lock()
		delete(a.byClient, client)
		a.mu.Unlock()
		d.session.DismissAgent(id)
	}()
	c.Detail["target"] = clip(p.Name) + ": " + redact.Text(describeGrants(spec.Grants{EgressAllow: setup.Grants.Entries}))
	// Made afresh each time, since a command can remove it and a retry brings another /run.
	listener, err := c.box.ListenUnix(mark.Socket)
	if err != nil {
		return nil, spec.Errorf(spec.IOFailed, "cannot listen at %s inside: %w", mark.Socket, err).WithHint("remove what a command has put there, and try again")
	}
	go mark.Serve(listener, d.takeMark)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.listener == nil {
		a.byClient, a.byCall = map[*Client]*hostedAgent{}, map[uint64]*hostedAgent{}
	} else {
		// A hook of another agent may have just connected to it.
		old := a.listener
		time.AfterFunc(time.Second, func() { old.Close() })
	}
	a.listener, a.byClient[client] = listener, &hostedAgent{name: p.Name, stopMark: p.StopMark, env: setup.Env}
	return launch.Prepared{Notices: setup.Notices}, nil
}

// hearMarks is the observer that lets an agent's processes label its steps.
func (d *Dispatcher) hearMarks(_ context.Context, c *Call, _ change) (func(), error) {
	if c.agent == nil {
		return func() {}, nil
	}
	a := &d.agents
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byCall[c.Number], c.agent.callID, c.agent.span = c.agent, c.ID, c.span
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.byCall, c.Number)
	}, nil
}

func (d *Dispatcher) takeMark(from net.Conn, unsafe mark.Mark) error {
	release, err := d.session.Hold()
	if err != nil {
		return err
	}
	defer release()
	agent, err := d.agents.marking(sandbox.CallOfPeer(from))
	if err != nil {
		return err
	}
	kind, label := checkpoint.Mark(unsafe.Kind), clip(audit.Command([]string{unsafe.Label}))
	if agent.span.Mark(kind, label); kind != checkpoint.MarkPrompt && kind != checkpoint.MarkTool {
		return nil
	}
	return d.session.Log.Append(tool.AuditLine{
		Phase: tool.PhaseResult, Tool: "mark", Client: "agent", Outcome: tool.OutcomeOK,
		Detail: map[string]any{"kind": unsafe.Kind, "target": label, "by": agent.callID, "agent": agent.name},
	}, false)
}

// marking counts a mark, and returns the agent as it is now.
func (a *agents) marking(call uint64) (hostedAgent, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	agent := a.byCall[call]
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

func (d *Dispatcher) summarizeAgent(ctx context.Context, c *Call, _ *struct{}) (any, error) {
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	summary := launch.Summary{Paths: []string{}}
	if agent := d.agents.of(c); agent != nil {
		d.agents.mu.Lock()
		summary.CallID, summary.Recorded = agent.callID, agent.span != nil
		d.agents.mu.Unlock()
	}
	if !summary.Recorded {
		return summary, nil
	}
	history, err := d.checkpoints().History()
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
	diff, err := history.Diff(ctx, checkpoint.DiffRequest{Call: summary.CallID, Judge: d.session.Judge(), Progress: c.Progress})
	if err != nil {
		return nil, err
	}
	summary.ChangeCounts = tool.ChangeCounts(diff.Counts)
	for _, f := range diff.Files[:min(len(diff.Files), summaryPaths)] {
		summary.Paths = append(summary.Paths, validText(f.Path))
	}
	return summary, nil
}
