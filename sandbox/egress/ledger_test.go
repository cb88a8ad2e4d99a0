package egress

import (
	"errors"
	"fmt"
	"testing"

	"realm/spec"
)

func denialOf(host string) Decision {
	lift := &spec.EgressEntry{Host: host, Port: 443}
	return Decision{Via: "connect", To: lift.Endpoint(), Lift: lift, Denial: spec.Errorf(spec.EgressDenied, "%s", host)}
}

func TestFloodIsCountedInBoundedSpace(t *testing.T) {
	const flood = 5000
	var lines, denied, allowed int
	l := NewLedger(func(d Decision, count int) error {
		if lines++; d.Denial != nil {
			denied += count
		} else {
			allowed += count
		}
		return nil
	})
	watcher := l.Watch()
	for i := range flood {
		_ = l.Record(denialOf(fmt.Sprintf("h%d.example.com", i/2)))
	}
	if _ = l.Record(Decision{Via: "http"}); allowed != 1 {
		t.Error("the denials crowded out an allowed connection's line")
	}
	l.Flush()
	if denied != flood || lines > linesPerWindow+tallied+2 {
		t.Errorf("%d lines account for %d denials", lines, denied)
	}
	if notices := watcher.Take(); len(notices) != noticesPerCall+1 || notices[0] == notices[1] {
		t.Errorf("notices: %v", notices)
	}
	if r := l.Refusals(); len(r) != remembered || r[0].Lift.Host != "h2499.example.com" || r[0].Count != 2 {
		t.Errorf("%d refusals, the latest %+v", len(r), r[0])
	}
	if notices := append(watcher.Take(), l.Watch().Take()...); len(notices) != 0 {
		t.Errorf("a later call hears of %v", notices)
	}
}

func TestRetryingDoesNotGetPastABrokenLog(t *testing.T) {
	l := NewLedger(func(Decision, int) error { return errors.New("full") })
	defer l.Flush()
	for i := range 2 * linesPerWindow {
		if l.Record(Decision{Via: "http"}) == nil {
			t.Fatalf("decision %d passed", i)
		}
	}
}
