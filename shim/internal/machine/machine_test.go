package machine

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"realm/shim/tool"
	"realm/spec"
)

func TestAllStatePairs(t *testing.T) {
	routes := map[tool.State]string{
		tool.Unbound: "", tool.Connecting: "connecting", tool.Active: "connecting active",
		tool.Degraded: "connecting active degraded", tool.Error: "connecting error", tool.Stopping: "connecting stopping",
	}
	valid := strings.Fields(`unbound>connecting connecting>active connecting>error connecting>stopping
		active>degraded active>error active>stopping degraded>active degraded>error degraded>stopping
		error>connecting error>stopping stopping>unbound`)
	refused := 0
	for from, route := range routes {
		for to := range routes {
			m := New("id", func(err error) { t.Error(err) })
			for _, step := range strings.Fields(route) {
				if err := m.Transition(tool.State(step), "on the way"); err != nil {
					t.Fatal(err)
				}
			}
			var events []tool.Event
			m.Subscribe(func(e tool.Event) error { events = append(events, e); return nil })
			before := m.Position()
			err := m.Transition(to, "why")
			after := m.Position()
			if !slices.Contains(valid, string(from+">"+to)) {
				if refused++; spec.CodeOf(err) != spec.RealmInvalidTransition || after != before || events != nil {
					t.Errorf("%s to %s: %v, %+v, %+v", from, to, err, after, events)
				}
				continue
			}
			want := tool.Event{Type: "state.transition", SessionID: "id", From: from, To: to, Reason: "why", At: after.At}
			if err != nil || after.State != to || after.At.Location() != time.UTC || !slices.Equal(events, []tool.Event{want}) {
				t.Errorf("%s to %s: %v, %+v, %+v", from, to, err, after, events)
			}
		}
	}
	if refused != 23 {
		t.Errorf("%d pairs were refused", refused)
	}
}

func TestBadListenersDoNotStopTheRest(t *testing.T) {
	heard, release := make(chan string, 8), make(chan struct{})
	defer close(release)
	m := New("id", func(err error) { heard <- strings.ReplaceAll(err.Error(), "\n", "; ") })
	m.Subscribe(func(tool.Event) error { heard <- "first"; return errors.New("failed") })
	m.Subscribe(func(tool.Event) error { <-release; return nil })
	m.Subscribe(func(tool.Event) error { panic("broke") })
	m.Subscribe(func(tool.Event) error { heard <- "last"; return nil })
	if err := m.Transition(tool.Connecting, ""); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"first", "last", "listener 0: failed; listener 1: stalled; listener 2: panic: broke"} {
		if got := <-heard; got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}
