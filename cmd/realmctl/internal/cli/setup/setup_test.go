package setup

import (
	"testing"

	"realm/spec"
)

func TestLimitsSuitTheMachine(t *testing.T) {
	if got := limitsFor(0, 1); got != (spec.Limits{Pids: 4096, MemoryBytes: 1 << 30, CPUs: 2}) {
		t.Errorf("an unknown machine gets %+v", got)
	}
	if got := limitsFor(64<<30+1<<20, 32); got != (spec.Limits{Pids: 16384, MemoryBytes: 48 << 30, CPUs: 32}) {
		t.Errorf("a large machine gets %+v", got)
	}
}

func TestNeighboursAreAbridged(t *testing.T) {
	if got := abridge([]string{"/opt/node/bin", "/opt/node/lib", "/opt/go"}); got != "/opt/node/{bin,lib} /opt/go" {
		t.Errorf("got %s", got)
	}
}
