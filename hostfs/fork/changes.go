package fork

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/spec"
)

// change is one way in which the fork differs from its base.
type change struct {
	path         string
	isFolder     bool
	base, theirs file
	// from is the deletion with which this addition makes a rename, once they have been paired.
	from *change
}

func (c *change) key() string { return key(c.path, c.isFolder) }

// Selection chooses among a fork's changes.
type Selection struct {
	// Paths keeps to these files and folders. An ignored one comes only if it, or
	// an ignored folder above it, is among them.
	Paths []string
	// FromStart also takes what has been accepted already.
	FromStart bool
}

// comparison is what differs in a fork, sorted by path.
type comparison struct {
	changes []*change
	// stuck is work that no accept can bring.
	stuck []Note
	// checkouts has the tops of those that are not ignored.
	checkouts pathSet
}

// compare reads only the files whose status differs from the base's.
func (f *Fork) compare(ctx context.Context, s Selection) (*comparison, error) {
	named, wayIn := setOf(s.Paths), pathSet{}
	for path := range named {
		wayIn.addWithFolders(path)
	}
	wanted := func(path string) bool { return len(named) == 0 || named.includes(path) }
	// What was a source once stays one, whatever the fork's ignore rules now say.
	sources := pathSet{}
	for key, v := range f.start {
		if !v.Ignored {
			sources.addWithFolders(strings.TrimSuffix(key, "/"))
		}
	}
	for key, receipts := range f.ledger.receipts {
		if last := receipts[len(receipts)-1].Theirs; !isBranchKey(key) && last.exists() && !last.Ignored {
			sources.addWithFolders(strings.TrimSuffix(key, "/"))
		}
	}
	top := &entry{path: "."}
	if err := (walker{
		checkouts: f.checkouts(), named: named,
		keep: func(e *entry) bool {
			return !hostfs.IsTemp(e.name) && (wanted(e.path) || wayIn[e.path])
		},
		enter: func(e *entry) bool { return !e.inGit && (!e.ignored || e.chosen || sources[e.path] || wayIn[e.path]) },
	}).walk(ctx, f.tree.Pin(), top); err != nil {
		return nil, cannotRead("the fork", err)
	}

	c := &comparison{checkouts: pathSet{}}
	seen, unread, chosen := map[string]*entry{}, pathSet{}, pathSet{}
	for e := range top.all {
		switch {
		case e.inGit:
			if c.checkouts[filepath.Dir(e.path)] = !e.ignored; !e.ignored && f.isNewRepository(e) {
				c.stuck = append(c.stuck, Note{e.path, "a repository that was made in the fork; its files can be accepted, but not its commits"})
			}
		case e.ignored && !e.chosen && !sources[e.path]:
			if seen[key(e.path, e.is(unix.S_IFDIR))] = nil; !wayIn[e.path] && f.isNewDependency(e) {
				c.stuck = append(c.stuck, Note{e.path, "taken for installed dependencies, though no rule ignores it; accept it by name, or ignore it"})
			}
		case e.err != nil:
			unread[e.path], c.stuck = true, append(c.stuck, Note{e.path, "cannot be listed: " + reason(e.err)})
		case e.is(unix.S_IFREG) || e.is(unix.S_IFDIR) || e.is(unix.S_IFLNK):
			seen[key(e.path, e.is(unix.S_IFDIR))] = e
			if e.chosen && named[e.path] {
				chosen[e.path] = true
			}
		}
	}
	for path := range named {
		_, isFile := seen[path]
		_, isFolder := seen[path+"/"]
		was := cmp.Or(f.start[path], f.start[path+"/"])
		if gone := !isFile && !isFolder && !unread.includes(path) && path != "."; gone && !was.exists() && f.ledger.receipts[path] == nil && f.ledger.receipts[path+"/"] == nil {
			return nil, spec.Errorf(spec.NotFound, "the fork %s has nothing at %q, and never had", f.name, path).WithHint("see its changes with `realmctl fork diff --stat %s`", f.name)
		} else if gone && !sources[path] {
			chosen[path] = true
		}
	}

	keys := map[string]bool{}
	for key := range seen {
		keys[key] = true
	}
	for key, v := range f.start {
		if !v.Ignored || len(chosen) > 0 {
			keys[key] = true
		}
	}
	for key := range f.ledger.receipts {
		keys[key] = !isBranchKey(key)
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		e, there := seen[key]
		path, isFolder := strings.CutSuffix(key, "/")
		if !keys[key] || there && e == nil || unread.includes(path) || !wanted(path) && (!wayIn[path] || !there && isFolder) {
			continue
		}
		next := &change{path: path, isFolder: isFolder, base: file{version: f.start[key], path: path}, theirs: file{path: path}}
		var err error
		if !s.FromStart {
			if next.base, err = f.base(key, path); err != nil {
				return nil, err
			}
		}
		if next.base.Ignored && !there && !chosen.includes(path) {
			continue
		} else if there {
			next.theirs, err = f.theirs(e, next.base.version)
			next.theirs.Ignored = e.ignored && !sources[path]
		}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, errTorn):
			c.stuck = append(c.stuck, Note{path, err.Error()})
		case denied(err):
			c.stuck = append(c.stuck, Note{path, "cannot be read: " + reason(err)})
		case err != nil:
			return nil, err
		// A folder that holds only what is ignored, as after a test run, is no work.
		case isFolder && there && !next.base.exists() && len(e.below) > 0 && !holdsSource(e, seen):
		case !next.theirs.same(next.base.version):
			c.changes = append(c.changes, next)
		}
	}
	return c, nil
}

// isNewRepository reports whether a .git leads to none of f.repositories. A file
// by that name which the workspace has too is the user's.
func (f *Fork) isNewRepository(git *entry) bool {
	top := filepath.Dir(git.path)
	at, found := f.checkouts().find(top)
	ours, _ := look(f.origin.Workspace, git.path)
	return (git.is(unix.S_IFDIR) || !ours.exists()) && !slices.ContainsFunc(f.repositories, func(r *repository) bool {
		return string(r.Top) == top || found && at.Own != at.Common && at.Common == f.open(r).theirs.Common
	})
}

// isNewDependency reports whether an ignored entry is the fork's own, and is one
// that git shows as untracked. It may be written by hand, as a test's fixture is.
func (f *Fork) isNewDependency(e *entry) bool {
	isFolder := e.is(unix.S_IFDIR)
	if f.start[key(e.path, isFolder)].exists() || e.scope.byRule(e.path, isFolder) || isFolder && e.scope.byRule(e.path+"/\x01", false) {
		return false
	}
	ours, _ := look(f.origin.Workspace, e.path)
	return !ours.exists()
}

func holdsSource(dir *entry, seen map[string]*entry) bool {
	for e := range dir.all {
		if seen[key(e.path, e.is(unix.S_IFDIR))] != nil && len(e.below) == 0 {
			return true
		}
	}
	return false
}

// errTorn is for a file that has shrunk with no change of its times. A new fork is
// not flushed, and a loss of power can keep a file's times without its content.
var errTorn = errors.New("the machine stopped before its copy was on disk")

func (f *Fork) theirs(e *entry, base version) (file, error) {
	v := versionOf(&e.stat)
	if v.isFile() && base.isFile() && v.Size < base.Size && v.Mtime == base.Mtime && v.Ctime == base.Ctime {
		return file{}, errTorn
	}
	// A hard link's ctime changes with each fork that is made or dropped.
	if v.isFile() && base.isFile() && v.Size == base.Size && v.Mtime == base.Mtime && (v.Ctime == base.Ctime || base.Sum == "") {
		v.Sum = base.Sum
	} else if !v.isFolder() {
		x, err := look(f.tree, e.path)
		if err == nil && x.kind() != v.kind() {
			err = errMoved(e.path)
		}
		return x, err
	}
	return file{version: v, path: e.path, in: f.tree}, nil
}

// implied returns the folders that the changes of what they hold make or empty.
func implied(changes []*change) pathSet {
	above := pathSet{}
	for _, c := range changes {
		if i := strings.LastIndexByte(c.path, '/'); i > 0 {
			above.addWithFolders(c.path[:i])
		}
	}
	for _, c := range changes {
		if c.isFolder && c.base.exists() && c.theirs.exists() {
			delete(above, c.path)
		}
	}
	return above
}
