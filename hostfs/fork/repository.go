package fork

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs/gitdir"
	"realm/hostfs/watch"
	"realm/spec"
)

const (
	maxPointerBytes = 4200
	stashRef        = "refs/stash"
)

// gitFolder is a gitdir.Folder at dir, which is absolute or lies below root.
type gitFolder struct {
	root int
	dir  string
}

func (g gitFolder) open(name string, flags uint64) (int, error) {
	if !filepath.IsLocal(name) {
		return -1, unix.ENOENT
	}
	how := unix.OpenHow{Flags: flags | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(g.root, g.dir+"/"+name, &how)
}

func (g gitFolder) Open(name string) (*os.File, error) {
	fd, err := g.open(name, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		unix.Close(fd)
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (g gitFolder) List(name string) []string {
	fd, err := g.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	names, _ := watch.Names(fd)
	return names
}

func (g gitFolder) line(name string) (string, bool) {
	text, err := gitdir.Read(g, name, maxPointerBytes)
	return strings.TrimRight(string(text), "\r\n"), err == nil
}

// gitPlace is a checkout's git folder, and the one that has its objects and refs.
type gitPlace struct{ Own, Common string }

// checkouts finds git folders in the workspace or in a fork.
type checkouts struct {
	root int
	// inside is where commands see the tree, and gitDir is Origin's.
	inside, gitDir string
}

func (o Origin) checkouts() *checkouts {
	return &checkouts{o.Workspace.Pin(), o.Workspace.Root(), o.GitDir}
}

func (f *Fork) checkouts() *checkouts {
	return &checkouts{root: f.tree.Pin(), inside: f.origin.Workspace.Root()}
}

func (c *checkouts) folder(dir string) gitFolder { return gitFolder{c.root, dir} }

// find follows the .git in the folder top, but only within the tree or gitDir.
func (c *checkouts) find(top string) (at gitPlace, ok bool) {
	at.Own = watch.Join(top, ".git")
	if line, isFile := c.folder(top).line(".git"); isFile {
		unsafePath, isPointer := strings.CutPrefix(line, "gitdir: ")
		if !filepath.IsAbs(unsafePath) {
			unsafePath = filepath.Join(c.inside, top, unsafePath)
		}
		switch at.Own = filepath.Clean(unsafePath); {
		case !isPointer:
			return at, false
		case top == "." && c.gitDir != "":
			at.Own = c.gitDir
		case spec.Within(at.Own, c.inside):
			at.Own, _ = filepath.Rel(c.inside, at.Own)
		case c.gitDir == "" || !spec.Within(at.Own, c.gitDir):
			return at, false
		}
	} else if top == "." && c.gitDir != "" && c.isLink(".git") {
		at.Own = c.gitDir
	}
	at.Common = at.Own
	if _, linked := c.folder(at.Own).line("commondir"); linked && filepath.Base(filepath.Dir(at.Own)) == "worktrees" {
		at.Common = filepath.Dir(filepath.Dir(at.Own))
	}
	_, ok = c.folder(at.Own).line("HEAD")
	return at, ok
}

func (c *checkouts) isLink(name string) bool {
	var st unix.Stat_t
	return unix.Fstatat(c.root, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK
}

// refs adds to a repository's refs what else keeps its commits: the stashes below
// the top, and the HEAD of each linked worktree. Git allows no ref such a name.
func (c *checkouts) refs(at gitPlace) (map[string]gitdir.Ref, error) {
	common := c.folder(at.Common)
	refs, err := gitdir.Refs(c.folder(at.Own), common)
	stashes, _ := gitdir.Stashes(common)
	for i, id := range stashes {
		if id != refs[stashRef].ID {
			refs[fmt.Sprint(stashRef, " ", i)] = gitdir.Ref{ID: id}
		}
	}
	for _, name := range common.List("worktrees") {
		own := c.folder(at.Common + "/worktrees/" + name)
		private, _ := gitdir.Refs(own, own)
		refs["worktree "+name] = private["HEAD"]
	}
	return refs, err
}

// inFork returns where a fork has one of the workspace's git folders.
func (c *checkouts) inFork(gitDir string) string {
	if !filepath.IsAbs(gitDir) {
		return gitDir
	} else if spec.Within(gitDir, c.gitDir) {
		return ".git" + gitDir[len(c.gitDir):]
	}
	return ".git"
}

// store reads a repository of the user's, and those that it borrows objects from.
func (c *checkouts) store(at gitPlace) gitdir.Store {
	const maxBorrowed = 16
	dirs := []gitdir.Folder{c.folder(at.Common)}
	for i := 0; i < min(len(dirs), maxBorrowed); i++ {
		dir := dirs[i].(gitFolder)
		text, _ := dir.line("objects/info/alternates")
		for path := range strings.SplitSeq(text, "\n") {
			if !filepath.IsAbs(dir.dir) {
				dir.dir = filepath.Join(c.inside, dir.dir)
			}
			if !filepath.IsAbs(path) {
				path = filepath.Join(dir.dir, "objects", path)
			}
			if text != "" && filepath.Base(path) == "objects" {
				dirs = append(dirs, c.folder(filepath.Dir(spec.Resolve(path))))
			}
		}
	}
	return gitdir.OpenStore(dirs...)
}

// repository is one that the workspace had when it was copied.
type repository struct {
	// Top is its checkout.
	Top []byte `json:"top"`
	// Tips are the commits that its refs named in the copy.
	Tips []string `json:"tips"`

	// The rest is set by open. A side that has lost the repository has no store.
	opened       bool
	ours, theirs gitSide
}

type gitSide struct {
	gitPlace
	store gitdir.Store
	refs  func() (map[string]gitdir.Ref, error)
}

func (f *Fork) open(r *repository) *repository {
	if !r.opened {
		r.opened = true
		for side, c := range map[*gitSide]*checkouts{&r.ours: f.origin.checkouts(), &r.theirs: f.checkouts()} {
			at, ok := c.find(string(r.Top))
			if !ok {
				continue
			}
			side.gitPlace = at
			side.refs = func() (map[string]gitdir.Ref, error) { return c.refs(at) }
			if side == &r.ours {
				side.store = c.store(at)
			} else {
				// What a fork borrows from is for a command to say, so it is not read.
				side.store = gitdir.OpenStore(c.folder(at.Common))
			}
		}
	}
	return r
}

func (r *repository) both() gitdir.Store { return slices.Concat(r.theirs.store, r.ours.store) }

func (r *repository) close() {
	r.ours.store.Close()
	r.theirs.store.Close()
}

// blob returns nil if neither side's git still has the content that path started with.
func (f *Fork) blob(path string, id gitdir.ID) []byte {
	for _, r := range f.repositories {
		if within(path, string(r.Top)) {
			for _, store := range []gitdir.Store{f.open(r).ours.store, r.theirs.store} {
				if data, err := store.Blob(id); err == nil {
					return data
				}
			}
		}
	}
	return nil
}
