package checkpoint

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint/internal/store"
)

var oddNames = []string{"a", "b", "c d", "é\"\\", "\xff\n-"}

func seeds() uint64 {
	if os.Getenv("REALM_LONG") != "" {
		return 100
	}
	return 2
}

func randomContent(random *rand.Rand) []byte {
	switch random.IntN(12) {
	case 0:
		return nil
	case 1:
		return bytes.Repeat([]byte{byte(random.IntN(3))}, store.LargeBytes+random.IntN(2))
	case 2:
		return []byte("caf\xe9\n")
	}
	var text []byte
	for i := range random.IntN(40) {
		if random.IntN(8) == 0 {
			i = random.IntN(40)
		}
		text = append(text, []string{"-- a", "", "+\r", "\\ x", "line " + strconv.Itoa(i)}[min(i%9, 4)]+"\n"...)
	}
	return append(text, []string{"", "no newline"}[random.IntN(2)]...)
}

// mutate makes a few random changes. Many of them fail, which is one more case.
func mutate(random *rand.Rand, dir string) {
	somewhere := func() string {
		path := dir
		for range 1 + random.IntN(3) {
			path += "/" + oddNames[random.IntN(len(oddNames))]
		}
		return path
	}
	for range 1 + random.IntN(12) {
		path := somewhere()
		switch random.IntN(12) {
		case 0, 1:
			_ = os.MkdirAll(path, 0o755)
		case 2, 3, 4, 5:
			_ = os.MkdirAll(filepath.Dir(path), 0o755)
			_ = os.WriteFile(path, randomContent(random), 0o644)
		case 6:
			_ = unix.Rename(path, somewhere())
		case 7:
			_ = os.RemoveAll(path)
		case 8:
			_ = os.RemoveAll(path)
			_ = os.Symlink("to "+oddNames[random.IntN(len(oddNames))], path)
		case 9:
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				_ = unix.Chmod(path, []uint32{0o700, 0o555, 0o1777, 0o2755}[random.IntN(4)])
			} else {
				_ = unix.Chmod(path, []uint32{0o600, 0o755, 0o444, 0o666}[random.IntN(4)])
			}
		case 10:
			_ = os.Link(path, somewhere())
		case 11:
			_ = os.RemoveAll(path)
			_ = os.Mkdir(path, 0o750)
		}
	}
}

func TestEveryCheckpointComesBackExactly(t *testing.T) {
	for seed := range seeds() {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, w := rand.New(rand.NewPCG(seed, 7)), newWorld(t, "echo first > a")
			states := map[int]map[string]string{1: w.state()}
			for range 25 {
				before := w.state()
				id := w.during(Call{}, func() { mutate(random, w.dir) }).ID
				after := w.state()
				if changed := !maps.Equal(before, after); changed != (id != 0) {
					t.Fatalf("changed: %v, checkpoint: %d", changed, id)
				} else if !changed {
					continue
				}
				states[id] = after
				if random.IntN(5) == 0 {
					w.reopen()
				}
				if random.IntN(4) == 0 {
					w.undo(Request{})
					w.is(before)
					w.undo(Request{})
					w.is(after)
				}
			}
			ids := slices.Sorted(maps.Keys(states))
			random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
			for _, id := range ids {
				w.undo(Request{To: strconv.Itoa(id)})
				w.is(states[id])
			}
		})
	}
}

// asGitSeesIt drops folders, and all of a mode but the executable bit.
func asGitSeesIt(state map[string]string) map[string]string {
	seen := map[string]string{}
	for path, text := range state {
		if mode, content, _ := strings.Cut(text, " "); mode[0] != 'd' {
			seen[path] = fmt.Sprint(mode[0] == 'L', mode[len(mode)-7] == 'x', content)
		}
	}
	return seen
}

func TestGitAppliesEveryPatch(t *testing.T) {
	for seed := range seeds() {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, w := rand.New(rand.NewPCG(seed, 9)), newWorld(t, "echo first > a")
			for range 15 {
				w.host("mkdir -p ../copy; chmod -R u+w ../copy; rm -rf ../copy; cp -R . ../copy; chmod -R u+w ../copy; find ../copy -mindepth 1 -type d -empty -delete")
				from, _, err := w.Mark(t.Context(), "", Call{}, nil)
				must(t, err)
				w.during(Call{}, func() { mutate(random, w.dir); mutate(random, w.dir) })
				_, patch := w.diff(DiffRequest{From: strconv.Itoa(from.ID)})
				must(t, os.WriteFile(w.base+"/patch", []byte(patch), 0o644))
				w.host("cd ../copy; git apply --allow-empty --whitespace=nowarn ../patch || { cat ../patch; exit 1; }")
				sameState(t, asGitSeesIt(stateOf(t, w.base+"/copy")), asGitSeesIt(w.state()))
			}
		})
	}
}
