package fork

import (
	"bytes"
	"cmp"
	"context"
	"hash/maphash"
	"path/filepath"
	"slices"

	"realm/hostfs/lines"

	"golang.org/x/sys/unix"
)

// This file finds renames by git's measure, so that one side's edit follows the
// other's rename.

const (
	// A file is another's rename if they share this much of the larger one, and is
	// so before all others if they also have the same name.
	similarEnough, similarByName = 0.5, 0.75
	// maxPairs bounds the comparisons. Past it, only renames without edits are found.
	maxPairs = 4_000_000
)

// fingerprint has the bytes in each distinct piece of a file: a line, or 64 bytes of one.
type fingerprint struct {
	pieces map[uint64]int
	size   int
}

var seed = maphash.MakeSeed()

func fingerprintOf(data []byte) fingerprint {
	p := fingerprint{map[uint64]int{}, len(data)}
	if !lines.Binary(data) {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	for line := range bytes.Lines(data) {
		for piece := range slices.Chunk(line, 64) {
			p.pieces[maphash.Bytes(seed, piece)] += len(piece)
		}
	}
	return p
}

func (p fingerprint) similarity(q fingerprint) float64 {
	shared := 0
	for piece, n := range p.pieces {
		shared += min(n, q.pieces[piece])
	}
	return float64(shared) / float64(max(p.size, q.size, 1))
}

// renames pairs what one side has lost with what it has gained, by path. Only
// the lost files that matter are compared with files of other content.
func (f *Fork) renames(ctx context.Context, lost, gained []file, matters func(path string) bool) (map[string]string, error) {
	to, taken := map[string]string{}, map[string]bool{}
	sameName := func(a, b file) bool { return filepath.Base(a.path) == filepath.Base(b.path) }
	bySum := map[string][]file{}
	for _, old := range lost {
		if old.Size > 0 && old.Sum != "" {
			bySum[old.Sum] = append(bySum[old.Sum], old)
		}
	}
	for _, now := range gained {
		free := slices.DeleteFunc(bySum[now.Sum], func(old file) bool { return to[old.path] != "" })
		bySum[now.Sum] = free
		if i := max(slices.IndexFunc(free, func(old file) bool { return sameName(old, now) }), 0); len(free) > 0 && free[i].kind() == now.kind() {
			to[free[i].path], taken[now.path] = now.path, true
		}
	}
	lost = slices.DeleteFunc(slices.Clone(lost), func(old file) bool { return to[old.path] != "" || !old.isFile() || !matters(old.path) })
	gained = slices.DeleteFunc(slices.Clone(gained), func(now file) bool { return taken[now.path] || !now.isFile() })
	if len(lost)*len(gained) > maxPairs {
		return to, nil
	}
	prints := make([]fingerprint, len(lost))
	for i, old := range lost {
		data, _, _ := f.read(old)
		prints[i] = fingerprintOf(data)
	}
	type pair struct {
		from, to string
		rank     float64
	}
	var pairs []pair
	for _, now := range gained {
		var mine fingerprint
		for i, old := range lost {
			if min(old.Size, now.Size)*2 < max(old.Size, now.Size) {
				continue
			} else if mine.pieces == nil {
				// What cannot be read is like nothing else.
				data, _, _ := f.read(now)
				mine = fingerprintOf(data)
			}
			if rank := prints[i].similarity(mine); rank >= similarByName && sameName(old, now) {
				pairs = append(pairs, pair{old.path, now.path, 1 + rank})
			} else if rank >= similarEnough {
				pairs = append(pairs, pair{old.path, now.path, rank})
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(b.rank, a.rank) })
	for _, p := range pairs {
		if to[p.from] == "" && !taken[p.to] {
			to[p.from], taken[p.to] = p.to, true
		}
	}
	return to, nil
}

// ourRenames finds where the user has moved lost, which are gone from the workspace.
func (f *Fork) ourRenames(ctx context.Context, lost []file) (map[string]string, error) {
	if len(lost) == 0 {
		return nil, nil
	}
	top, rules := &entry{path: "."}, f.origin.Rules
	keep := func(e *entry) bool { return !e.inGit && !e.ignored && !rules.Withholds(e.path, &e.stat) }
	if err := (walker{checkouts: f.origin.checkouts(), keep: keep}).walk(ctx, f.origin.Workspace.Pin(), top); err != nil {
		return nil, cannotRead("the workspace", err)
	}
	var gained []file
	present := map[string]bool{}
	for e := range top.all {
		if e.is(unix.S_IFDIR) {
			continue
		}
		present[e.path] = true
		if base, err := f.base(e.path, e.path); err == nil && !base.exists() {
			if now, err := look(f.origin.Workspace, e.path); err == nil {
				gained = append(gained, now)
			}
		}
	}
	// Another lost file may be the one that was moved, with this very content.
	wanted := pathSet{}
	for _, old := range lost {
		wanted[old.path] = true
	}
	for path, v := range f.start {
		if !v.Ignored && !v.isFolder() && !present[path] && !wanted[path] && f.ledger.receipts[path] == nil {
			lost = append(lost, file{version: v, path: path})
		}
	}
	slices.SortFunc(lost, func(a, b file) int { return cmp.Compare(a.path, b.path) })
	return f.renames(ctx, lost, gained, func(path string) bool { return wanted[path] })
}
