package fork

import "testing"

// undoes stands for an undo that runs script on the workspace's file f.
func (w *world) undoes(script string) {
	w.Helper()
	w.must(Undone(w.at.Dir, []string{"f"}))
	w.user(script)
}

func TestUndoneAcceptIsPendingBehindALaterOne(t *testing.T) {
	w := newWorld(t, "seq 30 >f")
	for _, edit := range []string{"s/^2$/first/", "s/^15$/second/", "s/^28$/third/"} {
		w.agent("sed -i " + edit + " f")
		w.accepts(Request{})
	}
	w.undoes("sed -i s/first/2/ f")
	w.pending("f")
	// What was not undone still counts as accepted, so the fork may change it.
	w.agent("sed -i s/third/last/ f")
	w.accepts(Request{})
	w.prints("grep '[a-z]' f", "first\nsecond\nlast")
	w.pending()
}

func TestAcceptThatIsUndoneTwiceIsPending(t *testing.T) {
	w := newWorld(t, "seq 30 >f")
	w.agent("sed -i s/^2$/two/ f")
	for range 2 {
		w.accepts(Request{})
		w.undoes("sed -i s/two/2/ f")
		w.pending("f")
	}
}

func TestUndoOfAnotherStepLeavesAcceptsAlone(t *testing.T) {
	w := newWorld(t, "seq 30 >f")
	for _, edit := range []string{"s/^2$/draft/", "s/draft/final/"} {
		w.agent("sed -i " + edit + " f")
		w.accepts(Request{})
	}
	w.undoes("echo mine >>f")
	w.agent("sed -i s/final/better/ f")
	w.accepts(Request{})
	w.prints("grep '[a-z]' f", "better\nmine")
}

func TestLargeFileIsKnownAgainAfterAnUndo(t *testing.T) {
	for name, c := range map[string]struct{ start, first string }{
		"from the start": {"truncate -s 33M f", ":"},
		"from an accept": {":", "truncate -s 33M f"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.start)
			w.agent(c.first)
			w.accepts(Request{})
			w.agent("echo more >>f")
			w.accepts(Request{})
			w.undoes("truncate -s 33M f; touch -d 2001-01-01 f")
			if s := w.pending("f"); s.Pending[0].Word != "changed" || len(s.Conflicts) > 0 {
				t.Errorf("pending: %v; conflicts: %v", s.Pending, s.Conflicts)
			}
		})
	}
}
