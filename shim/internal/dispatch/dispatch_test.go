package dispatch

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"realm/shim/internal/session/sessiontest"
	"realm/shim/tool"
	"realm/spec"
)

type params struct {
	N int `json:"n"`
}

func succeed(context.Context, *Admitted, *params) (any, error) { return "done", nil }

func call(t *testing.T, s *sessiontest.Session, tool Tool[params], c Call) (any, error) {
	c.Tool, c.Client = "t", &Client{}
	return New(s.Session, Table{"t": tool}).Dispatch(t.Context(), &c)
}

func TestTheAdmissionLineIsWrittenBetweenPlanAndAction(t *testing.T) {
	s := sessiontest.New(t)
	var inPlan, inAction string
	value, err := call(t, s, Tool[params]{Plan: func(_ context.Context, r *Request, p *params) (Action, error) {
		inPlan, r.Detail["asked"] = s.Outcomes(), p.N
		return Action{Durable: true, Run: func(_ context.Context, a *Admitted) (any, error) {
			inAction, a.Detail["done"], a.Notices = s.Outcomes(), true, []spec.Notice{{Kind: "k"}}
			return "done", nil
		}}, nil
	}}, Call{Params: []byte(`{"n": 7}`)})
	if value != "done" || err != nil || inPlan != "" || inAction != "admission ok" {
		t.Fatalf("got %v, %v; the plan saw %q and the action %q", value, err, inPlan, inAction)
	}
	lines := s.Lines()
	if got := fmt.Sprint(lines[0].Detail, lines[1].Detail); got != "map[asked:7] map[done:true notices:[k]]" || lines[0].CallID != lines[1].CallID {
		t.Errorf("got %+v", lines)
	}
}

func TestARefusalAtAnyStageIsRecordedAndRunsNothing(t *testing.T) {
	run := func(context.Context, *Admitted, *params) (any, error) { panic("a refused call acted") }
	refusal := spec.Errorf(spec.NotFound, "no")
	for name, c := range map[string]struct {
		tool   Tool[params]
		params string
		want   spec.Code
		value  any
	}{
		"an agent asks for the user's": {Tool[params]{UserOnly: true, Run: run}, "", spec.SchemaInvalid, nil},
		"an unknown parameter":         {Tool[params]{Run: run}, `{"m": 1}`, spec.SchemaInvalid, nil},
		"a wrong type":                 {Tool[params]{Run: run}, `{"n": "1"}`, spec.SchemaInvalid, nil},
		"the state":                    {Tool[params]{Needs: Active, Run: run}, "", spec.RealmNotActive, nil},
		"the check, before the state":  {Tool[params]{Needs: Active, Check: func(*Request, *params) error { return refusal }, Run: run}, "", spec.NotFound, nil},
		"the plan": {Tool[params]{Plan: func(context.Context, *Request, *params) (Action, error) {
			return Action{Refused: "why", Run: func(ctx context.Context, a *Admitted) (any, error) { return run(ctx, a, nil) }}, refusal
		}}, "", spec.NotFound, "why"},
	} {
		t.Run(name, func(t *testing.T) {
			s := sessiontest.New(t)
			value, err := call(t, s, c.tool, Call{Params: []byte(c.params)})
			if want := fmt.Sprintf("admission refused %s, result refused %[1]s", c.want); spec.CodeOf(err) != c.want || value != c.value || s.Outcomes() != want {
				t.Errorf("got %v, %v, and the log has %q", value, err, s.Outcomes())
			}
		})
	}
}

func TestAFailureAfterAdmissionIsNoRefusal(t *testing.T) {
	s := sessiontest.New(t)
	value, err := call(t, s, Tool[params]{Run: func(context.Context, *Admitted, *params) (any, error) { return "half", context.Canceled }}, Call{})
	if value != "half" || spec.CodeOf(err) != spec.Cancelled || s.Outcomes() != "admission ok, result failed "+string(spec.Cancelled) {
		t.Errorf("got %v, %v, and the log has %q", value, err, s.Outcomes())
	}
}

func TestACallThatCannotBeRecordedDoesNotAct(t *testing.T) {
	s, runs := sessiontest.New(t), 0
	tool := Tool[params]{Run: func(context.Context, *Admitted, *params) (any, error) {
		runs++
		s.BreakLog()
		return "done", nil
	}}
	value, err := call(t, s, tool, Call{})
	if e := spec.Classify(err, spec.Internal); value != "done" || e.Code != spec.AuditWriteFailed || e.Retryable || !strings.Contains(e.Reason, "took effect") {
		t.Errorf("with no result line: got %v, %v", value, err)
	}
	if _, err := call(t, s, tool, Call{}); spec.CodeOf(err) != spec.AuditWriteFailed || runs != 1 {
		t.Errorf("with no admission line: got %v after %d runs", err, runs)
	}
}

func TestWhatEachNeedAllowsWithoutAContainer(t *testing.T) {
	for _, c := range []struct {
		needs Need
		mode  spec.Mode
		user  bool
		want  string
	}{
		{Bound, spec.FailClosed, false, "runs"},
		{ByMode, spec.FailClosed, true, "refused"},
		{ByMode, spec.Advisory, false, "warns"},
		{ByModeForAgents, spec.FailClosed, true, "runs"},
		{ByModeForAgents, spec.FailClosed, false, "refused"},
		{ByModeForAgents, spec.Advisory, false, "warns"},
		{Active, spec.Advisory, true, "refused"},
	} {
		s := sessiontest.New(t, fmt.Sprintf(`"mode": %q`, c.mode))
		_, err := call(t, s, Tool[params]{Needs: c.needs, Run: succeed}, Call{User: c.user})
		got := "runs"
		if spec.CodeOf(err) == spec.RealmNotActive {
			got = "refused"
		} else if err != nil {
			t.Fatal(err)
		} else if s.Lines()[0].Detail["warning"] != nil {
			got = "warns"
		}
		if got != c.want {
			t.Errorf("%+v: the call %s", c, got)
		}
	}
}

func TestASessionWithNoWorkspaceTakesNoCall(t *testing.T) {
	if _, err := call(t, sessiontest.Unbound(t), Tool[params]{Run: succeed}, Call{}); spec.CodeOf(err) != spec.RealmUnbound {
		t.Errorf("got %v", err)
	}
}

func TestAPlansLockLastsThroughItsActionAndNoLonger(t *testing.T) {
	s := sessiontest.New(t)
	locked := func() bool {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		unlock, err := s.Workspace().Lock(ctx, "dir/file", "another client")
		if err == nil {
			unlock()
		}
		return err != nil
	}
	for _, refusal := range []error{nil, spec.Errorf(spec.NotFound, "no")} {
		value, _ := call(t, s, Tool[params]{Plan: func(ctx context.Context, r *Request, _ *params) (Action, error) {
			if err := r.Lock(ctx, "dir"); err != nil {
				t.Fatal(err)
			}
			return Action{Refused: locked(), Run: func(context.Context, *Admitted) (any, error) { return locked(), nil }}, refusal
		}}, Call{})
		if value != true || locked() {
			t.Errorf("with the refusal %v: locked during the call %v, and after it %v", refusal, value, locked())
		}
	}
}

func TestTheSessionsEndCancelsOnlyInterruptibleCalls(t *testing.T) {
	for interruptible, patience := range map[bool]time.Duration{true: time.Minute, false: 20 * time.Millisecond} {
		s := sessiontest.New(t)
		_, err := call(t, s, Tool[params]{Interruptible: interruptible, Run: func(ctx context.Context, a *Admitted, _ *params) (any, error) {
			_ = a.Session.Stop("test")
			select {
			case <-ctx.Done():
			case <-time.After(patience):
			}
			return nil, ctx.Err()
		}}, Call{})
		if (err != nil) != interruptible || interruptible && spec.CodeOf(err) != spec.RealmStopping {
			t.Errorf("interruptible %v: got %v", interruptible, err)
		}
	}
}

func TestAForgedAdmissionUnsealsNothing(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("it was unsealed")
		}
	}()
	Sealed[int]{1}.Unseal(&Admitted{Call: &Call{}})
}

func TestHintsNameTheFork(t *testing.T) {
	value := &tool.ExecResult{Notices: []spec.Notice{{Hint: "see `realmctl why a`"}}}
	err := aimHints("fix", value, spec.Errorf(spec.NotFound, "no").WithHint("run `realmctl undo`"))
	if got := value.Notices[0].Hint + "; " + spec.Classify(err, spec.Internal).Hint; got != "see `realmctl --fork fix why a`; run `realmctl --fork fix undo`" {
		t.Errorf("got %s", got)
	}
}
