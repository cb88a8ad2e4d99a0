package fork

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"realm/spec"
)

// mutator changes a tree at random. Its lines repeat, so that texts have many equally short diffs.
type mutator struct {
	*world
	random *rand.Rand
	serial int
}

func (m *mutator) lines(n int) (lines []string) {
	for range n {
		if m.serial++; m.random.IntN(3) == 0 {
			lines = append(lines, []string{"}\n", "\n", "return\n", "}\n"}[m.random.IntN(4)])
		} else {
			lines = append(lines, fmt.Sprintf("line %d\n", m.serial))
		}
	}
	return lines
}

// freePath returns a path from a set small enough for both sides to meet on one, with its folder made.
func (m *mutator) freePath(root string) string {
	for {
		path := filepath.Join(root, []string{".", "d", "d/e", "f3", "odd \"é\n"}[m.random.IntN(5)], fmt.Sprint("f", m.random.IntN(12)))
		if _, err := os.Lstat(path); os.IsNotExist(err) && os.MkdirAll(filepath.Dir(path), 0o755) == nil {
			return path
		}
	}
}

func (m *mutator) add(root string) {
	m.must(os.WriteFile(m.freePath(root), []byte(strings.Join(m.lines(5+m.random.IntN(35)), "")), 0o644))
}

func (m *mutator) edit(path string) {
	data, err := os.ReadFile(path)
	m.must(err)
	lines := slices.Collect(strings.Lines(string(data)))
	at := m.random.IntN(len(lines) + 1)
	end, fresh := min(at+m.random.IntN(3), len(lines)), m.lines(m.random.IntN(3))
	if m.random.IntN(4) == 0 {
		// A block that is there already.
		from := m.random.IntN(len(lines) + 1)
		fresh = slices.Clone(lines[from:min(from+3, len(lines))])
	}
	text := strings.Join(slices.Replace(lines, at, end, fresh...), "")
	if m.random.IntN(25) == 0 {
		text = strings.TrimSuffix(text, "\n")
	}
	m.must(os.WriteFile(path, []byte(text), 0o644))
}

func (m *mutator) mutate(root string) {
	for range 2 + m.random.IntN(4) {
		var files []string
		m.must(filepath.WalkDir(root, func(path string, e fs.DirEntry, err error) error {
			if err == nil && e.Name() == ".git" {
				return filepath.SkipDir
			} else if err == nil && e.Type().IsRegular() {
				files = append(files, path)
			}
			return err
		}))
		if len(files) == 0 {
			m.add(root)
			continue
		}
		switch path := files[m.random.IntN(len(files))]; m.random.IntN(24) {
		case 0, 1:
			m.add(root)
		case 2:
			m.must(os.Remove(path))
		case 3, 4:
			m.edit(path)
			fallthrough
		case 5:
			m.must(os.Rename(path, m.freePath(root)))
		case 6, 7:
			m.must(os.Chmod(path, []fs.FileMode{0o644, 0o755, 0o755}[m.random.IntN(3)]))
		case 8:
			m.must(os.Symlink(fmt.Sprint("nowhere", m.random.IntN(2)), m.freePath(root)))
		case 9:
			m.must(os.WriteFile(m.freePath(root), fmt.Appendf(nil, "\x00binary %d", m.random.IntN(2)), 0o644))
		default:
			m.edit(path)
		}
	}
}

// TestAcceptGivesWhatGitMergeDoes accepts twice, with both sides moving on in
// between. A third repository commits the same trees, and merges them.
func TestAcceptGivesWhatGitMergeDoes(t *testing.T) {
	seeds := uint64(16)
	if os.Getenv("REALM_LONG") != "" {
		seeds = 1500
	}
	var clean, conflicted atomic.Int64
	t.Run("seed", func(t *testing.T) {
		for seed := range seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				merges := mergeBesideGit(emptyWorld(t), seed)
				if clean.Add(int64(merges)); merges < 2 {
					conflicted.Add(1)
				}
			})
		}
	})
	if t.Logf("git merged %d cleanly, and %d not", clean.Load(), conflicted.Load()); clean.Load() < int64(seeds)/2 || conflicted.Load() == 0 {
		t.Error("too few of each outcome")
	}
}

// mergeBesideGit returns how many merges were clean.
func mergeBesideGit(w *world, seed uint64) (merges int) {
	m, root := &mutator{world: w, random: rand.New(rand.NewPCG(seed, 15))}, w.origin.Workspace.Root()
	for range 4 {
		m.add(root)
	}
	// Where git has the starting point, the fork keeps no copy of its own.
	if seed%2 == 0 {
		w.user("git init -q; commit")
	}
	w.fork()
	const model = `export GIT_DIR="$PWD/../model"; tree() { rm -f ../model/index; git --work-tree="$1" add -A; git write-tree; }; `
	w.user(model + `git init -q --bare; start=$(git commit-tree -m start "$(tree .)"); git branch ours $start; git branch theirs $start`)
	for ; merges < 2; merges++ {
		m.mutate(root)
		m.mutate(w.at.Tree)
		w.user(model + `git branch -f theirs "$(git commit-tree -m theirs -p theirs "$(tree ../fork/tree)")"
			git branch -f ours "$(git commit-tree -m ours -p ours "$(tree .)")"`)
		// This is git merge, without a checkout to leave the result in.
		want, conflict := w.try(root, model+`git merge-tree --write-tree ours theirs`)
		before := w.user(listing)
		p, err := w.accept(Request{})
		switch {
		case conflict != nil && spec.CodeOf(err) == spec.MergeConflict:
			w.prints(listing, before)
			return merges
		case conflict != nil:
			w.must(err)
			return merges
		case err != nil:
			w.Fatalf("git merges cleanly, but: %v, %v\n%s", err, p, w.user(model+"git log -p -M ours theirs"))
		}
		if got := w.user(model + "tree ."); got != want {
			w.Fatalf("the accept differs from git's merge:\n%s\n%s", w.user(model+"git diff "+want+" "+got), w.user(model+"git log -p -M ours theirs"))
		}
		w.user(model + `git branch -f ours "$(git commit-tree -m merge -p ours -p theirs ` + want + `)"`)
		w.pending()
	}
	return merges
}
