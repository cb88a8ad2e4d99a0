package tools

import (
	"context"
	"encoding/json"
	"slices"

	"realm/sandbox/egress"
	"realm/shim/tool"
	"realm/spec"
)

func checkApprove(r *request, _ *struct{}) error {
	if r.Stream == nil {
		return spec.Errorf(spec.SchemaInvalid, "approve needs a stream")
	}
	return nil
}

// approve makes refused connections wait for as long as the call lasts.
func approve(ctx context.Context, a *admitted, _ *struct{}) (any, error) {
	proxy := a.Session.Network().Proxy
	changed, leave := proxy.Attend()
	defer leave()
	out, err := openContent(ctx, a.Stream, true)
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

func approveAnswer(_ context.Context, r *request, p *tool.AnswerParams) (action, error) {
	answer, known := map[string]egress.Answer{tool.AnswerOnce: egress.Once, tool.AnswerNo: egress.Refuse, tool.AnswerNever: egress.Never}[p.Answer]
	if !known {
		return action{}, spec.Errorf(spec.SchemaInvalid, `answer must be "once", "no" or "never"`)
	}
	gone := spec.Errorf(spec.NotFound, "that connection waits no more").WithHint("run the command again")
	waiting := r.Questions()
	i := slices.IndexFunc(waiting, func(q egress.Question) bool { return q.ID == p.ID })
	if i < 0 {
		return action{}, gone
	}
	r.Detail["target"], r.Detail["private"], r.Detail["answer"] = waiting[i].Lift.Endpoint().String(), waiting[i].Lift.Private, p.Answer
	return action{Durable: answer == egress.Once, Run: func(_ context.Context, a *admitted) (any, error) {
		if !a.Session.Network().Proxy.Answer(p.ID, answer) {
			return nil, gone
		}
		return nil, nil
	}}, nil
}
