package gate

import "testing"

func TestDataLimitLeavesMostOfItselfBesideTheStacks(t *testing.T) {
	l := DataLimitFor(1<<30, 512)
	if got := l.softFor(12); got != l.Soft {
		t.Errorf("a dozen threads raise it to %d", got)
	}
	for threads := range uint64(513) {
		if soft := l.softFor(threads); soft > l.Hard || soft-threads*threadBytes < l.Soft*3/4 || soft != l.Soft && soft-l.Soft < 512<<20 {
			t.Fatalf("%d threads get %d", threads, soft)
		}
	}
}
