package gitdir

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

const (
	// maxLooseRefs counts folders too.
	maxLooseRefs = 100_000
	// maxRefBytes bounds packed-refs, or all reftables: about a million refs.
	maxRefBytes = 128 << 20
)

// Ref holds either a hash or, if it is symbolic, the name of another ref.
type Ref struct {
	ID     ID
	Target string
}

// Refs returns HEAD and all below refs/, as the worktree whose git folder is own
// sees them. With an error come those that could be read. Like git, it passes
// over a loose ref that is broken.
func Refs(own, common Folder) (map[string]Ref, error) {
	refs, err := storedRefs(common)
	if _, linked := Read(own, "commondir", maxNameBytes); linked != nil {
		return refs, err
	}
	maps.DeleteFunc(refs, func(name string, _ Ref) bool { return perWorktree(name) })
	private, privateErr := storedRefs(own)
	for name, ref := range private {
		if perWorktree(name) {
			refs[name] = ref
		}
	}
	return refs, errors.Join(err, privateErr)
}

func perWorktree(name string) bool {
	return name == "HEAD" || hasAnyPrefix(name, "refs/bisect/", "refs/worktree/", "refs/rewritten/")
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	return false
}

func storedRefs(dir Folder) (map[string]Ref, error) {
	refs := map[string]Ref{}
	if list, err := Read(dir, "reftable/tables.list", 1<<20); err == nil {
		return refs, readReftables(dir, strings.Fields(string(list)), refs)
	}
	// Git packs a ref before it removes the loose one, so this order misses none.
	return refs, errors.Join(readLooseRefs(dir, refs), readPackedRefs(dir, refs))
}

func readLooseRefs(dir Folder, refs map[string]Ref) error {
	queue := []string{"HEAD", "refs"}
	for i := 0; i < len(queue); i++ {
		if len(queue) > maxLooseRefs {
			return fmt.Errorf("there are over %d loose refs; run git pack-refs --all", maxLooseRefs)
		}
		text, err := Read(dir, queue[i], maxNameBytes)
		if err != nil {
			for _, name := range dir.List(queue[i]) {
				if !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, ".lock") {
					queue = append(queue, queue[i]+"/"+name)
				}
			}
		} else if target, symbolic := strings.CutPrefix(string(text), "ref:"); symbolic {
			refs[queue[i]] = Ref{Target: strings.TrimSpace(target)}
		} else if words := strings.Fields(string(text)); len(words) > 0 && ParseID(words[0]) != "" {
			refs[queue[i]] = Ref{ID: ParseID(words[0])}
		}
	}
	return nil
}

// readPackedRefs adds those that refs lacks.
func readPackedRefs(dir Folder, refs map[string]Ref) error {
	text, err := Read(dir, "packed-refs", maxRefBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for line := range strings.Lines(string(text)) {
		hash, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if _, loose := refs[name]; !loose && name != "" && ParseID(hash) != "" {
			refs[name] = Ref{ID: ParseID(hash)}
		}
	}
	return err
}

// Stashes returns the commits in the stash's log, newest first. ok is false for
// reftables, whose logs it does not read.
func Stashes(common Folder) (ids []ID, ok bool) {
	log, err := Read(common, "logs/refs/stash", maxRefBytes)
	for line := range strings.Lines(string(log)) {
		if words := strings.SplitN(line, " ", 3); len(words) == 3 && ParseID(words[1]) != "" {
			ids = append(ids, ParseID(words[1]))
		}
	}
	slices.Reverse(ids)
	return ids, (err == nil || errors.Is(err, fs.ErrNotExist)) && len(common.List("reftable")) == 0
}
