package fork

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/spec"
)

// Options adjust a new fork.
type Options struct {
	// Share lets the fork have hard links to git's objects and to installed
	// dependencies. Commands must then pass the write gate, or Unshare come first.
	Share bool
	// Also lists further folders to copy.
	Also []Also
	// Progress hears about once a second of a long copy.
	Progress func(message string)
}

// Also is a folder that is copied with the workspace, if it exists.
type Also struct {
	From, To string
	// Skip names what is left out. Many goroutines call it at once.
	Skip func(hostfs.Object) bool
}

// Created describes a new fork.
type Created struct {
	// Files counts all but folders, Shared those of them that are hard links,
	// and Bytes the size of the others.
	Files, Shared, Bytes int64
	LeftOut              []Note
	// GitDirs has, for each checkout, the fork's common git folder in its tree.
	GitDirs map[string]string
}

// Create copies the workspace to a location whose Dir is empty.
func Create(ctx context.Context, at Location, origin Origin, o Options) (_ *Created, err error) {
	dir := at.Dir
	c := &copier{origin: origin, checkouts: origin.checkouts(), asRoot: os.Geteuid() == 0, began: time.Now(), growing: map[int]bool{}}
	defer func() {
		for _, fd := range c.opened {
			unix.Close(fd)
		}
	}()
	if o.Progress != nil {
		defer c.report(o.Progress)()
	}
	workspace := &job{root: origin.Workspace.Pin(), top: &entry{path: "."}, to: at.Tree, listed: true}
	if err := (walker{checkouts: c.checkouts, keep: c.admits}).walk(ctx, workspace.root, workspace.top); err != nil {
		return nil, cannotRead(origin.Workspace.Root(), err)
	}
	jobs, err := c.planGit(ctx, workspace)
	if err != nil {
		return nil, err
	}
	for _, also := range o.Also {
		root, err := unix.Open(also.From, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		j := &job{root: root, top: &entry{path: "."}, to: also.To, apart: true}
		if err == nil {
			c.opened = append(c.opened, root)
			err = walker{keep: func(e *entry) bool { return !also.Skip(object(root, e)) }}.walk(ctx, root, j.top)
		}
		if err != nil {
			return nil, cannotRead(also.From, err)
		}
		jobs = append(jobs, j)
	}
	if err := c.checkRoom(dir, jobs, o.Share); err != nil {
		return nil, err
	}
	if c.content, err = openContent(dir); err != nil {
		return nil, err
	}
	defer c.content.file.Close()
	for _, j := range jobs {
		if err := c.run(ctx, j); err != nil {
			return nil, err
		}
	}
	created := &Created{GitDirs: map[string]string{}}
	repositories, err := c.finishGit(ctx, workspace, created.GitDirs)
	if err != nil {
		return nil, err
	}
	text, _ := json.Marshal(repositories)
	err = errors.Join(os.WriteFile(filepath.Join(dir, startFile), encoder().EncodeAll(c.start, nil), 0o600), os.WriteFile(filepath.Join(dir, repositoriesFile), text, 0o600))
	if c.shared.Load() > 0 {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, sharedFile), nil, 0o600))
	}
	slices.SortFunc(c.leftOut, func(a, b Note) int { return cmp.Compare(a.Path, b.Path) })
	created.Files, created.Shared, created.Bytes, created.LeftOut = c.files.Load(), c.shared.Load(), c.bytes.Load(), c.leftOut
	return created, err
}

func cannotRead(path string, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return spec.Errorf(spec.IOFailed, "cannot read %s: %w", path, err)
}

func object(root int, e *entry) hostfs.Object {
	return hostfs.Object{Path: e.path, Stat: &e.stat, Head: func() []byte {
		f, err := gitFolder{root, "."}.Open(e.path)
		if err != nil {
			return nil
		}
		defer f.Close()
		head := make([]byte, min(e.stat.Size, spec.HeadBytes))
		n, _ := f.ReadAt(head, 0)
		return head[:n]
	}}
}

// admits decides what of the workspace a fork gets.
func (c *copier) admits(e *entry) bool {
	switch {
	// A copy of git's lock would have no process to release it.
	case hostfs.IsTemp(e.name), e.inGit && (strings.HasSuffix(e.name, ".lock") || e.is(unix.S_IFSOCK)):
	case !e.is(unix.S_IFREG) && !e.is(unix.S_IFDIR) && !e.is(unix.S_IFLNK):
		c.leaveOut(e.path, "a socket, pipe or device")
	case !c.origin.Rules.Withholds(e.path, &e.stat):
		return true
	default:
		// Git in the fork would take a tracked file's absence for its deletion.
		if e.as = c.staged(e); e.as != nil {
			c.leaveOut(e.path, "a credential; the fork has the version that git has")
			return true
		}
		if e.as = c.origin.Rules.StandIn(e.path); e.as != nil {
			c.leaveOut(e.path, "a credential; the fork has its stand-in")
			return true
		}
		c.leaveOut(e.path, "a credential")
	}
	return false
}
