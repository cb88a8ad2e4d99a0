package watch

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func watched(t *testing.T, limit int, filter Filter) (root string, w *Watcher, c *Cursor) {
	root = t.TempDir()
	fd, err := unix.Open(root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	w = New(limit)
	tree := w.Add(fd, nil)
	t.Cleanup(func() { tree.Remove(); w.Close(); unix.Close(fd) })
	return root, w, tree.Cursor(filter, nil)
}

func contents(root string) map[string]string {
	all := map[string]string{}
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		rel, _ := filepath.Rel(root, path)
		all[rel] = d.Type().String() + string(data)
		return nil
	})
	return all
}

func TestEveryChangeIsReported(t *testing.T) {
	for _, limit := range []int{1000, 3, 0} {
		t.Run(fmt.Sprint(limit, " watches"), func(t *testing.T) {
			root, w, c := watched(t, limit, func(string, Entry) bool { return true })
			random := rand.New(rand.NewPCG(1, 2))
			somewhere := func() string {
				path := root
				for range 1 + random.IntN(3) {
					path += "/" + string(rune('a'+random.IntN(3)))
				}
				return path
			}
			c.Next()
			before, ranOut := contents(root), false
			for round := range 300 {
				for range 1 + random.IntN(6) {
					switch random.IntN(7) {
					case 0, 1:
						_ = os.MkdirAll(somewhere(), 0o755)
					case 2, 3:
						_ = os.WriteFile(somewhere(), fmt.Append(nil, round), 0o644)
					case 4, 5:
						_ = unix.Rename(somewhere(), somewhere())
					case 6:
						_ = os.RemoveAll(somewhere())
					}
				}
				changes, after := c.Next(), contents(root)
				ranOut = ranOut || !w.Complete()
				for _, path := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
					if before[path] == after[path] || slices.Contains(changes.Paths, path) {
						continue
					}
					inTree := slices.ContainsFunc(changes.Trees, func(top string) bool { return top == "." || strings.HasPrefix(path+"/", top+"/") })
					if !inTree || after[path] != "" && !slices.Contains(changes.Found, path) {
						t.Fatalf("round %d: %s changed, but the report is %+v", round, path, changes)
					}
				}
				before = after
			}
			if ranOut != (limit < 1000) {
				t.Errorf("ran out of watches: %v", ranOut)
			}
			if quiet := c.Next(); !ranOut && !quiet.Empty() {
				t.Errorf("nothing happened, but the report is %+v", quiet)
			}
		})
	}
}

func TestOverflowScansAgain(t *testing.T) {
	root, w, c := watched(t, 100, func(_ string, e Entry) bool { return e.Name == "last" })
	c.Next()
	w.mu.Lock()
	// Each write is at least two events.
	var queue int
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	_, _ = fmt.Sscan(string(text), &queue)
	for range queue/2 + 1 {
		_ = os.WriteFile(root+"/busy", []byte("x"), 0o644)
	}
	_ = os.WriteFile(root+"/last", nil, 0o644)
	w.mu.Unlock()
	if got := c.Next(); !slices.Equal(got.Trees, []string{"."}) || !slices.Equal(got.Found, []string{"last"}) {
		t.Errorf("got %+v", got)
	}
}

func TestDeepTreesAndLinks(t *testing.T) {
	root, _, c := watched(t, 1000, func(_ string, e Entry) bool { return e.Name == "wanted" })
	outside := t.TempDir()
	deep := strings.Repeat(strings.Repeat("d", 200)+"/", 50)
	r, err := os.OpenRoot(root)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for _, err := range []error{r.MkdirAll(deep, 0o755), r.WriteFile(deep+"wanted", nil, 0o644), os.WriteFile(outside+"/wanted", nil, 0o644), r.Symlink(outside, "link")} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if got := c.Next(); !slices.Equal(got.Found, []string{deep + "wanted"}) {
		t.Errorf("found %q", got.Found)
	}
}
