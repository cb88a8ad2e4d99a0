package hostfs

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// swap exchanges two names as fast as it can until the function returned is called.
func swap(t *testing.T, a, b string) (stop func()) {
	var stopped atomic.Bool
	var swapping sync.WaitGroup
	running := make(chan struct{})
	swapping.Go(func() {
		for close(running); !stopped.Load(); {
			// A write or removal may have taken one of the names.
			_ = unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
		}
	})
	stop = func() {
		stopped.Store(true)
		swapping.Wait()
	}
	t.Cleanup(stop)
	<-running
	return stop
}

// race repeats try for n rounds, and then until it has gone both ways.
func race(t *testing.T, n int, try func() bool) {
	t.Helper()
	seen := map[bool]int{}
	for i, limit := 0, time.Now().Add(time.Minute); i < n || len(seen) < 2; i++ {
		if seen[try()]++; i >= n && time.Now().After(limit) {
			t.Fatalf("only one outcome was seen: %v", seen)
		}
	}
}

// TestSwapRaces exchanges each segment of a/b/f with a link to the same place
// in a tree outside.
func TestSwapRaces(t *testing.T) {
	for _, segment := range []string{"a", "a/b", "a/b/f"} {
		t.Run(strings.ReplaceAll(segment, "/", "_"), func(t *testing.T) {
			f := newFixture(t, "a/b/f=inside", "decoy -> $OUT/"+segment)
			f.must(os.MkdirAll(f.outside+"/a/b", 0o755))
			f.must(os.WriteFile(f.outside+"/a/b/f", []byte(canary), 0o644))
			before := treeOf(f.outside)
			stop := swap(t, f.root+"/"+segment, f.root+"/decoy")

			// The control: the race is real for code that checks and then opens.
			race(t, 1, func() bool {
				if spec.Resolve(f.root+"/a/b/f") != f.root+"/a/b/f" {
					return false
				}
				got, _ := os.ReadFile(f.root + "/a/b/f")
				return string(got) == canary
			})
			race(t, rounds(3000, 50000), func() bool {
				got, err := f.read("a/b/f")
				if err == nil && got != "inside" {
					t.Fatalf("read %q", got)
				}
				return err == nil
			})
			race(t, rounds(1000, 10000), func() bool {
				p, err := f.Find(".")
				f.must(err)
				defer p.Close()
				found, err := p.Search(context.Background(), defaultJudge, Query{Pattern: regexp.MustCompile("."), MaxMatches: 9, MaxBytes: 999, MaxFileBytes: 99, MaxLineBytes: 99})
				f.must(err)
				inPlace := false
				for _, m := range found.Matches {
					if inPlace = inPlace || m.Path == "a/b/f"; m.Text == canary {
						t.Fatalf("found the canary at %q", m.Path)
					}
				}
				return inPlace
			})
			race(t, rounds(1000, 10000), func() bool {
				err := f.write("a/b/f", "inside", WriteOptions{})
				if segment == "a/b/f" {
					// The rename may have replaced the link, which leaves nothing to race.
					stop()
					f.must(errors.Join(os.Remove(f.root+"/decoy"), os.Remove(f.root+"/a/b/f")))
					f.plant("a/b/f=inside", "decoy -> $OUT/a/b/f")
					stop = swap(t, f.root+"/a/b/f", f.root+"/decoy")
				}
				return err == nil
			})
			stop()
			if after := treeOf(f.outside); after != before {
				t.Fatalf("outside the workspace is %q, want %q", after, before)
			}
		})
	}
}

func TestSwapRaceOnRemove(t *testing.T) {
	f := newFixture(t)
	race(t, rounds(300, 10000), func() bool {
		f.plant("top/sub/f=inside", "decoy -> $OUT")
		stop := swap(t, f.root+"/top/sub", f.root+"/decoy")
		removed, _ := f.remove("top", true)
		stop()
		f.wantCanary()
		f.must(os.RemoveAll(f.root + "/top"))
		f.must(os.RemoveAll(f.root + "/decoy"))
		return removed == 2
	})
}

func TestSwapRaceWithACredential(t *testing.T) {
	f := newFixture(t, ".env="+canary, "f=inside", "decoy -> .env")
	swap(t, f.root+"/f", f.root+"/decoy")
	race(t, rounds(3000, 50000), func() bool {
		got, err := f.read("f")
		if got == canary {
			t.Fatal("read the credential")
		}
		return err == nil
	})
}
