package fork

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/gitdir"
	"realm/spec"
)

// Branch is where some of the fork's commits arrive.
type Branch struct {
	// Checkout is the repository's top, and Name the branch's without refs/heads/.
	Checkout, Name, Commit string
	// Commits counts those that the repository does not have yet.
	Commits int

	repository *repository
	key        string
	objects    []gitdir.ID
}

// branchKey names a ref of the fork's in the ledger. No path starts with a slash.
func branchKey(top []byte, ref string) string { return "/" + string(top) + "\x00" + ref }

func isBranchKey(key string) bool { return strings.HasPrefix(key, "/") }

func (b *Branch) receipt() *receipt {
	return &receipt{Key: []byte(b.key), Theirs: version{Blob: b.Commit}, At: []byte(b.Name)}
}

// tip is a ref of the fork's that names commits of its own.
type tip struct {
	ref string
	id  gitdir.ID
}

// isFetched reports whether a ref stands for one that a remote has.
func isFetched(ref string) bool {
	return strings.HasPrefix(ref, "refs/remotes/") || strings.HasPrefix(ref, "refs/prefetch/")
}

// newTips returns what the fork's refs hold that the user does not have.
func (f *Fork) newTips(r *repository, fromStart bool) (tips []tip, err error) {
	if f.open(r).theirs.refs == nil {
		return nil, nil
	}
	theirs, err := r.theirs.refs()
	if err != nil {
		return nil, spec.Errorf(spec.IOFailed, "cannot read the refs of the fork's repository in %q: %w", r.Top, err)
	}
	theirs["HEAD"] = gitdir.Ref{ID: cmp.Or(theirs["HEAD"].ID, theirs[theirs["HEAD"].Target].ID)}
	var users, earlier, fetched []gitdir.ID
	for _, name := range slices.Sorted(maps.Keys(theirs)) {
		if isFetched(name) {
			fetched = append(fetched, theirs[name].ID)
		}
	}
	if r.ours.refs != nil {
		ours, _ := r.ours.refs()
		for _, name := range slices.Sorted(maps.Keys(ours)) {
			users = append(users, ours[name].ID)
		}
	}
	known := setOf(r.Tips)
	for key, receipts := range f.ledger.receipts {
		for _, old := range receipts {
			if old.Sure && !fromStart && strings.HasPrefix(key, branchKey(r.Top, "")) {
				known[old.Theirs.Blob] = true
			}
		}
	}
	// HEAD sorts first, so a branch that it contains gets none of its own.
	for _, name := range slices.Sorted(maps.Keys(theirs)) {
		id := theirs[name].ID
		if id == "" || known[id.String()] || isFetched(name) {
			continue
		}
		if name != "HEAD" && !strings.HasPrefix(name, "refs/heads/") {
			// A fetch brings the remote's tags too.
			if id = r.both().Peel(id); id == "" || known[id.String()] || r.both().Reaches(fetched, id) {
				continue
			}
		}
		if r.ours.store.Has(id) && r.ours.store.Reaches(users, id) || r.both().Reaches(earlier, id) {
			continue
		}
		tips, earlier = append(tips, tip{name, id}), append(earlier, id)
	}
	return tips, nil
}

func (f *Fork) planBranches(ctx context.Context, p *Plan, fromStart bool) error {
	const hint = "have the agent put that right in the fork, or accept the files alone with --no-commits"
	for _, r := range f.repositories {
		top := string(r.Top)
		tips, err := f.newTips(r, fromStart)
		if err != nil {
			return spec.Classify(err, spec.IOFailed).WithHint(hint)
		} else if len(tips) > 0 && r.ours.refs == nil {
			p.LeftOut = append(p.LeftOut, Note{filepath.Join(top, ".git"), "the fork has commits, and the workspace no longer has the repository"})
			continue
		}
		transfer := &gitdir.Transfer{From: r.theirs.store, To: r.ours.store, Allow: func(path string, mode uint32, content []byte) error {
			return f.mayCommit(filepath.Join(top, path), mode, content)
		}}
		for _, t := range tips {
			objects, commits := len(transfer.Objects), transfer.Commits
			if err := transfer.Add(ctx, t.id); ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				code := spec.CommitsRefused
				if e, ok := errors.AsType[*spec.Error](err); ok {
					code, err = e.Code, errors.New(strings.Replace(err.Error(), e.Error(), e.Reason, 1))
				}
				return spec.Errorf(code, "the fork's %.100q in %q cannot be brought: %s", t.ref, top, err).WithHint(hint)
			}
			b := &Branch{Checkout: top, Commit: t.id.String(), Commits: transfer.Commits - commits, repository: r, key: branchKey(r.Top, t.ref), objects: transfer.Objects[objects:]}
			f.nameBranch(b, t.ref, p.Branches)
			p.Branches = append(p.Branches, b)
		}
	}
	return nil
}

// mayCommit refuses a commit that would change a protected path when the user
// checks it out. A credential's name in one gives nothing away, and runs nothing.
func (f *Fork) mayCommit(path string, mode uint32, content []byte) (err error) {
	const submodule = unix.S_IFDIR | unix.S_IFLNK
	if mode == 0 {
		// A deletion has no mode, and may be a submodule's.
		if ours, _ := f.ours(path, true); ours.exists() {
			mode = submodule
		}
	}
	if mode == submodule || mode == unix.S_IFLNK && len(content) > 0 {
		err = f.origin.Rules.MayMake(path, string(content))
	} else {
		err = f.origin.Rules.MayWrite(hostfs.Object{Path: path, Head: func() []byte { return append([]byte{}, content[:min(len(content), spec.HeadBytes)]...) }})
	}
	if spec.CodeOf(err) == spec.CredentialPathDenied {
		return nil
	}
	return err
}

// nameBranch finds a name that is free, or that is still as this fork left it and
// would only move forward: it may be all that keeps its commits.
func (f *Fork) nameBranch(b *Branch, ref string, planned []*Branch) {
	r, folder := b.repository, f.origin.checkouts().folder
	ours, _ := r.ours.refs()
	stem := "realm/" + f.name
	if _, inTheWay := ours["refs/heads/realm"]; inTheWay {
		stem = "realm-" + f.name
	}
	if ref != "HEAD" {
		// The fork's refs are a command's to name, and git may not have checked them.
		stem += "+" + strings.Map(func(c rune) rune {
			if c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' {
				return c
			}
			return '-'
		}, fmt.Sprintf("%.100s", strings.TrimPrefix(strings.TrimPrefix(ref, "refs/"), "heads/")))
	}
	taken := pathSet{}
	for name := range ours {
		taken.addWithFolders(name)
	}
	for _, old := range f.ledger.receipts[b.key] {
		if name := "refs/heads/" + string(old.At); ours[name].ID.String() == old.Theirs.Blob && r.both().Reaches([]gitdir.ID{gitdir.ParseID(b.Commit)}, ours[name].ID) {
			delete(taken, name)
		}
	}
	// To move a branch that is checked out would leave its files behind.
	heads := []string{"HEAD"}
	for _, worktree := range folder(r.ours.Common).List("worktrees") {
		heads = append(heads, "worktrees/"+worktree+"/HEAD")
	}
	for _, head := range heads {
		line, _ := folder(r.ours.Common).line(head)
		taken[strings.TrimPrefix(line, "ref: ")] = true
	}
	for _, other := range planned {
		taken["refs/heads/"+other.Name] = other.repository == r || taken["refs/heads/"+other.Name]
	}
	b.Name = stem
	for n := 2; taken["refs/heads/"+b.Name]; n++ {
		b.Name = fmt.Sprint(stem, "-", n)
	}
}
