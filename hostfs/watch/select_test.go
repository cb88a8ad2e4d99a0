package watch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// plant makes files and, for names with a final slash, folders.
func plant(t testing.TB, root string, names ...string) {
	t.Helper()
	for _, name := range names {
		err := os.MkdirAll(filepath.Dir(root+"/"+name), 0o755)
		if err == nil && !strings.HasSuffix(name, "/") {
			err = os.WriteFile(root+"/"+name, []byte("x"), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func isEnv(_ string, e Entry) bool { return e.Name == ".env" }

func TestPacingSparesOnlyASave(t *testing.T) {
	var p pacer
	for now, round := time.Now(), 0; round < 2; now, round = now.Add(time.Second), round+1 {
		for i := range 100 {
			wait := p.wait(now)
			if want := min(pace, time.Duration(max(0, i+1-promptReads))*pace); wait != want {
				t.Fatalf("round %d, read %d waits %v, want %v", round, i, wait, want)
			}
			now = now.Add(wait)
		}
	}
}

func TestOnlyDropsOtherNames(t *testing.T) {
	root, w, other := watched(t, 100, nil)
	plant(t, root, "src/main.go", "old/a/b")
	wake := make(chan struct{}, 1)
	c := other.tree.Cursor(isEnv, wake).Only(func(_, name string, _ bool) bool { return name == ".env" })
	other.Close()
	c.Next()
	step := func(what string, woken bool, paths, found []string) {
		t.Helper()
		got := c.Next()
		if (len(wake) == 1) != woken || !slices.Equal(got.Paths, paths) || !slices.Equal(got.Found, found) {
			t.Errorf("%s: %+v, and %d wake-ups", what, got, len(wake))
		}
		select {
		case <-wake:
		default:
		}
	}
	plant(t, root, "src/main.go")
	step("a write", false, nil, nil)
	_ = os.RemoveAll(root + "/old")
	step("a removal", false, nil, nil)
	plant(t, root, "src/new.go")
	step("a new file", true, []string{"src/new.go"}, nil)
	plant(t, root, "src/.env")
	step("a wanted file", true, []string{"src/.env"}, nil)
	_ = os.Rename(root+"/src", root+"/lib")
	step("a moved folder", true, []string{"lib"}, []string{"lib/.env"})

	// Nobody polls here.
	plant(t, root, "lib/.env")
	<-wake

	w.mu.Lock()
	defer w.mu.Unlock()
	if n := testing.AllocsPerRun(10, func() { c.tree.event("lib", "main.go", unix.IN_MODIFY) }); n != 0 {
		t.Errorf("a dropped event allocates %v times", n)
	}
}

func TestAPollDoesNotWakeItsOwnReader(t *testing.T) {
	root, _, other := watched(t, 0, nil)
	plant(t, root, "a/.env")
	wake := make(chan struct{}, 1)
	c := other.tree.Cursor(isEnv, wake)
	c.Next()
	<-wake
	if got := c.Next(); len(wake) != 0 || len(got.Found) != 1 {
		t.Errorf("%+v, and %d wake-ups", got, len(wake))
	}
}

func TestUnwatchedFoldersAreListedOnce(t *testing.T) {
	root, w, c := watched(t, 100, isEnv)
	plant(t, root, "src/.env", "deps/a/b/.env")
	isDeps := func(path string) bool { return filepath.Base(path) == "deps" }
	step := func(what string, watches int, found ...string) {
		t.Helper()
		got := c.Next()
		if !slices.Equal(got.Found, found) || slices.Contains(got.Paths, "deps/a/.env") || watchesOf(t, w) != watches || !w.Complete() {
			t.Errorf("%s: %+v, with %d watches", what, got, watchesOf(t, w))
		}
	}
	c.tree.Unwatched(isDeps)
	step("the first scan", 2, "deps/a/b/.env", "src/.env")
	plant(t, root, "deps/a/.env", "src/deps/.env")
	step("changes within", 2)
	c.tree.Unwatched(nil)
	step("watched after all", 6, "deps/a/.env", "deps/a/b/.env", "src/.env", "src/deps/.env")
	c.tree.Unwatched(isDeps)
	step("unwatched again", 2, "src/.env")
}

// watchesOf asks the kernel.
func watchesOf(t testing.TB, w *Watcher) int {
	info, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", w.kernel.FD()))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Count(string(info), "inotify wd:")
}

func TestWatchersShareOneBudget(t *testing.T) {
	const share = 64
	open := func(folders int) (string, *Watcher, *Cursor) {
		root, w := t.TempDir(), newWatcher(1000, share)
		// Bytes of their own, apart from those of the user's real sessions.
		w.kernel.budget.base += 1<<31 + int64(os.Getpid())*share
		for i := range folders - 1 {
			plant(t, root, fmt.Sprint(i, "/.env"))
		}
		dir, err := os.Open(root)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { w.Close(); dir.Close() })
		c := w.Add(int(dir.Fd()), nil).Cursor(isEnv, nil)
		if got := c.Next(); len(got.Found) != folders-1 {
			t.Errorf("found %d in %d folders", len(got.Found), folders)
		}
		return root, w, c
	}
	root, first, _ := open(40)
	_, second, c := open(40)
	_, small, _ := open(2)
	if a, b := watchesOf(t, first), watchesOf(t, second); a != 40 || a+b != Room(share) || second.Complete() || !small.Complete() {
		t.Fatalf("%d, %d and %d watches", a, b, watchesOf(t, small))
	}
	if got := c.Next(); len(got.Found) != 40-watchesOf(t, second) {
		t.Errorf("beyond the budget, the report is %+v", got)
	}
	for i := range 10 {
		_ = os.RemoveAll(fmt.Sprint(root, "/", i))
	}
	first.Poll()
	if second.Poll(); watchesOf(t, second) < Room(share)-32 {
		t.Errorf("after some folders went, the other has %d watches", watchesOf(t, second))
	}
	first.Close()
	if second.Poll(); !second.Complete() {
		t.Errorf("alone, it has %d watches", watchesOf(t, second))
	}
}

// BenchmarkManyFolders reports the first scan of 60,000 folders, and the memory that stays.
func BenchmarkManyFolders(b *testing.B) {
	root := b.TempDir()
	for i := range 60_000 {
		plant(b, root, fmt.Sprintf("packages/package-%d/src/components/feature-%d/", i/200, i))
	}
	dir, err := os.Open(root)
	if err != nil {
		b.Fatal(err)
	}
	defer dir.Close()
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	before := heap()
	for b.Loop() {
		w := New(FairShare())
		w.Add(int(dir.Fd()), nil).Cursor(isEnv, nil).Next()
		b.StopTimer()
		b.ReportMetric(heap()-before, "MiB")
		b.ReportMetric(float64(watchesOf(b, w)), "watches")
		w.Close()
		b.StartTimer()
	}
}
