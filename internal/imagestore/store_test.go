package imagestore

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

const name = "registry.example.com/tools:1"

// filled returns the writer of a store that has one image.
func filled(t *testing.T) *Writer {
	t.Helper()
	w, err := In(t.TempDir()).Write(func() {})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	root := filepath.Join(w.Scratch(), "files")
	for _, err := range []error{os.Mkdir(root, 0o700), w.Add("id", root, Description{}), w.Pin(Pin{Name: name, FullName: name, ID: "id"})} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return w
}

func TestAnImageIsLiveUntilItsLastSessionEnds(t *testing.T) {
	w := filled(t)
	var sessions []*Image
	for range 2 {
		image, err := w.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		sessions = append(sessions, image)
	}
	for _, image := range sessions {
		if p, err := w.Prune(nil, false); err != nil || len(p.Live) != 1 || !w.List()[0].Live {
			t.Fatalf("with a session, a prune gave %+v, %v, and left %+v", p, err, w.List())
		}
		image.Close()
	}
	if p, err := w.Prune(nil, false); err != nil || len(p.Removed) != 1 || len(w.List()) != 0 {
		t.Errorf("with no session, a prune gave %+v, %v, and left %+v", p, err, w.List())
	}
}

func TestListingsAndPrunesDoNotTakeEachOtherForSessions(t *testing.T) {
	const rounds = 2000
	w := filled(t)
	var lister sync.WaitGroup
	defer lister.Wait()
	lister.Go(func() {
		for range rounds {
			if w.List()[0].Live {
				t.Error("a listing saw a session")
				return
			}
		}
	})
	for range rounds {
		if p, err := w.Prune(nil, true); err != nil || len(p.Live) != 0 {
			t.Fatalf("a prune saw a session: %+v, %v", p, err)
		}
	}
}
