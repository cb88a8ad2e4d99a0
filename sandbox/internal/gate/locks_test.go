package gate

import "testing"

func TestClaimsOverlap(t *testing.T) {
	on := func(a, b string) *claim { return &claim{paths: [2]string{a, b}} }
	touching, handing := &claim{paths: [2]string{"/w/a"}, touches: true}, claim{paths: [2]string{"/w/a"}, handing: true}
	for i, c := range []struct {
		held, asked *claim
		free        bool
	}{
		{on("/w/a", ""), on("/w/b", ""), true},
		{on("/w/a", ""), on("/w/ab", ""), true},
		{on("/w/a", ""), on("/w/a", ""), false},
		{on("/w/a", ""), on("/w/b", "/w/a/c"), false},
		{on("/w/b", "/w/a/c"), on("/w/a", ""), false},
		{on("/", ""), on("/w", ""), false},
		{on("/w/a", ""), touching, false},
		{new(handing), touching, true},
		{new(handing), on("/w/a", ""), false},
		{&claim{alone: true, handing: true}, touching, false},
		{on("/w/a", ""), &claim{alone: true}, false},
		{&claim{alone: true}, on("/w/a", ""), false},
	} {
		var l locks
		l.changed.L = &l.mu
		if l.acquire(c.held); l.try(c.asked) != c.free {
			t.Errorf("%d: want %v for %v beside %v", i, c.free, c.asked, c.held)
		}
		if l.release(c.held); !c.free && !l.try(c.asked) {
			t.Errorf("%d: %v is still locked", i, c.asked)
		}
	}
}
