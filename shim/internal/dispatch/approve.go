package dispatch

import (
	"context"
	"encoding/json"
	"slices"

	"realm/sandbox/egress"
	"realm/shim/tool"
	"realm/spec"
)

// approve makes refused connections wait for as long as the call lasts.
func (d *Dispatcher) approve(ctx context.Context, c *Call, _ *struct{}) (any, error) {
	if c.Stream == nil {
		return nil, spec.Errorf(spec.SchemaInvalid, "approve needs a stream")
	}
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	proxy := d.network().Proxy
	changed, leave := proxy.Attend()
	defer leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-d.session.Stopping():
			cancel()
		case <-ctx.Done():
		}
	}()
	out, err := openContent(ctx, c.Stream, true)
	if err != nil {
		return nil, err
	}
	for {
		list := []tool.Question{}
		for _, q := range proxy.Questions() {
			list = append(list, tool.Question{
				ID: q.ID, Host: q.Lift.Host, Port: q.Lift.Port, Private: q.Lift.Private, Command: append([]string{}, q.Caller...), Deadline: q.Deadline.UTC(),
			})
		}
		// A failure means that the user has left, which is how the call ends.
		if json.NewEncoder(out).Encode(list) != nil {
			return nil, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil
		}
	}
}

func (d *Dispatcher) approveAnswer(_ context.Context, c *Call, p *tool.AnswerParams) (any, error) {
	answer, known := map[string]egress.Answer{tool.AnswerOnce: egress.Once, tool.AnswerNo: egress.Refuse, tool.AnswerNever: egress.Never}[p.Answer]
	if !known {
		return nil, spec.Errorf(spec.SchemaInvalid, `answer must be "once", "no" or "never"`)
	}
	proxy := d.network().Proxy
	gone := spec.Errorf(spec.NotFound, "that connection waits no more").WithHint("run the command again")
	waiting := proxy.Questions()
	i := slices.IndexFunc(waiting, func(q egress.Question) bool { return q.ID == p.ID })
	if i < 0 {
		return nil, gone
	}
	c.Detail["target"], c.Detail["private"], c.Detail["answer"] = waiting[i].Lift.Endpoint().String(), waiting[i].Lift.Private, p.Answer
	if err := d.admit(c, answer == egress.Once); err != nil {
		return nil, err
	}
	if !proxy.Answer(p.ID, answer) {
		return nil, gone
	}
	return nil, nil
}
