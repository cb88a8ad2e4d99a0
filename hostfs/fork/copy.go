package fork

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/watch"
	"realm/spec"
)

// copier makes one fork.
type copier struct {
	origin    Origin
	checkouts *checkouts
	content   *content
	asRoot    bool
	began     time.Time
	// tops are the workspace's checkouts.
	tops []string
	// opened has the descriptors to close at the end.
	opened []int

	total, files, shared, bytes atomic.Int64

	mu      sync.Mutex
	start   []byte
	leftOut []Note
	// growing has the descriptors of the large copies under way.
	growing map[int]bool
}

// job copies the folder top, below root, to the path to.
type job struct {
	root int
	top  *entry
	to   string
	// listed is for the workspace, whose paths make the starting point.
	listed bool
	// apart is for what is not the project's. None of it is shared or reported.
	apart bool
	// again is for a second pass over a folder of git's objects.
	again bool
	// links and clones say what the file systems can do.
	links, clones bool
}

func (c *copier) leaveOut(path, why string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leftOut = append(c.leftOut, Note{path, why})
}

// packageStores are the dotted folders in node_modules that hold installed
// packages. The others hold caches, which tools write in place.
var packageStores = []string{".pnpm/", ".store/", ".bun/", ".deno/"}

// shares reports whether e may be a hard link: programs replace such files, and do not write to them.
func (j *job) shares(e *entry) bool {
	if !j.links || !e.is(unix.S_IFREG) || e.as != nil {
		return false
	} else if e.inGit {
		return j.again || isObject(e.path)
	}
	_, dotted, found := strings.Cut(e.path, "node_modules/.")
	cache := found && !slices.ContainsFunc(packageStores, func(store string) bool { return strings.HasPrefix(dotted, store[1:]) })
	return e.ignored && !cache && spec.Dependency(e.path) != ""
}

// keeps reports whether e's content belongs to the starting point.
func (j *job) keeps(e *entry) bool {
	return j.listed && !e.inGit && !e.ignored && e.stat.Size <= maxTextBytes
}

func (c *copier) run(ctx context.Context, j *job) error {
	from, err := watch.Open(j.root, j.top.path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return cannotRead(j.top.path, err)
	}
	to := -1
	if err = os.MkdirAll(j.to, 0o700); err == nil {
		to, err = openFolder(unix.AT_FDCWD, j.to)
	}
	if err != nil {
		unix.Close(from)
		return err
	}
	p := newPool(ctx)
	p.do(func() { c.folder(p, j, from, to, j.top) })
	return p.wait()
}

// folder fills to from from, and closes both.
func (c *copier) folder(p *pool, j *job, from, to int, dir *entry) {
	defer unix.Close(from)
	defer unix.Close(to)
	if dir.err != nil && !watch.Gone(dir.err) && !j.apart {
		c.leaveOut(dir.path, "cannot be listed: "+reason(dir.err))
	}
	var start []byte
	for _, e := range dir.below {
		if p.ctx.Err() != nil {
			return
		}
		v, err := c.name(p, j, from, to, e)
		switch {
		case err == nil && j.listed && !e.inGit:
			v.Ignored = e.ignored
			start = appendStart(start, key(e.path, v.isFolder()), v)
		case err == nil:
		case watch.Gone(err) && j.again:
			p.fail(spec.Errorf(spec.LockConflict, "git is repacking the repository").WithHint("try again when it has finished"))
		case watch.Gone(err):
		case denied(err) && !j.apart:
			c.leaveOut(e.path, "cannot be read: "+reason(err))
		case !denied(err):
			p.fail(spec.Errorf(spec.IOFailed, "cannot copy %q: %s", e.path, reason(err)))
		}
	}
	if err := c.takeAfter(to, from, &dir.stat); err != nil {
		p.fail(spec.Errorf(spec.IOFailed, "cannot copy %q: %s", dir.path, reason(err)))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.start = append(c.start, start...)
}

// name copies one entry, and returns what the copy holds.
func (c *copier) name(p *pool, j *job, from, to int, e *entry) (v version, err error) {
	switch v = versionOf(&e.stat); {
	case v.isFolder():
		return version{Mode: v.Mode}, c.subfolder(p, j, from, to, e)
	case v.isLink():
		v, err = c.link(j, from, to, e)
	case !v.isFile():
		return v, unix.ENOENT
	default:
		// Where the kernel refuses the link, as for another user's file, a copy will do.
		if !j.shares(e) || unix.Linkat(from, e.name, to, e.name, 0) != nil {
			v, err = c.file(j, from, to, e)
		} else {
			c.shared.Add(1)
		}
	}
	if err == nil {
		c.files.Add(1)
	}
	return v, err
}

func (c *copier) subfolder(p *pool, j *job, from, to int, e *entry) error {
	source, err := openFolder(from, e.name)
	if err != nil {
		return err
	}
	target := -1
	if err = unix.Mkdirat(to, e.name, 0o700); err == nil || errors.Is(err, unix.EEXIST) {
		target, err = openFolder(to, e.name)
	}
	if err != nil {
		unix.Close(source)
		return err
	}
	p.do(func() { c.folder(p, j, source, target, e) })
	return nil
}

func (c *copier) link(j *job, from, to int, e *entry) (v version, err error) {
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(from, e.name, target)
	if errors.Is(err, unix.EINVAL) {
		// It is no longer a link.
		return v, unix.ENOENT
	} else if err != nil {
		return v, err
	}
	if err = unix.Symlinkat(string(target[:n]), to, e.name); err == nil && c.asRoot {
		err = unix.Fchownat(to, e.name, int(e.stat.Uid), int(e.stat.Gid), unix.AT_SYMLINK_NOFOLLOW)
	}
	v = version{Mode: unix.S_IFLNK | 0o777, Size: int64(n), Sum: sum(target[:n])}
	if err == nil && j.keeps(e) {
		err = c.content.put(&v, target[:n])
	}
	return v, err
}

func (c *copier) file(j *job, from, to int, e *entry) (v version, err error) {
	// O_NONBLOCK keeps a FIFO that has taken the name from stalling the open.
	source, err := unix.Openat(from, e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return v, err
	}
	defer unix.Close(source)
	listed := e.stat
	if err := unix.Fstat(source, &e.stat); err != nil || !e.is(unix.S_IFREG) {
		return v, errors.Join(err, unix.ENOENT)
	}
	if j.listed && e.as == nil && (e.stat.Ino != listed.Ino || e.stat.Ctim != listed.Ctim) && !c.admits(e) {
		return v, unix.ENOENT
	}
	target, err := unix.Openat(to, e.name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return v, err
	}
	defer unix.Close(target)
	// The starting point must be what the copy holds, even if the file is being written.
	data := e.as
	switch {
	case data == nil && j.clones && unix.IoctlFileClone(target, source) == nil:
		if c.bytes.Add(e.stat.Size); j.keeps(e) {
			data, err = readAll(target, e.stat.Size)
		}
	case data == nil && !j.keeps(e):
		err = c.tracking(target, e.stat.Size, func() error { return copyContent(target, source, e.stat.Size) })
	case data == nil:
		if data, err = readAll(source, e.stat.Size); err != nil {
			break
		}
		fallthrough
	default:
		c.bytes.Add(int64(len(data)))
		err = writeAt(target, data, 0)
	}
	var st unix.Stat_t
	if err = errors.Join(err, c.takeAfter(target, source, &e.stat), unix.Fstat(target, &st)); err != nil {
		return v, err
	}
	if v = versionOf(&st); j.keeps(e) {
		v.Sum = sum(data)
		if id := e.scope.tracked()[e.path]; id != "" && id.IsBlob(data) {
			v.Blob = id.String()
		} else {
			err = c.content.put(&v, data)
		}
	}
	return v, err
}

// takeAfter gives a copy the owner, attributes, mode and times of its source.
// Build tools go by the times.
func (c *copier) takeAfter(target, source int, st *unix.Stat_t) error {
	if c.asRoot && st.Uid|st.Gid != 0 {
		if err := unix.Fchown(target, int(st.Uid), int(st.Gid)); err != nil {
			return err
		}
	}
	if n, _ := unix.Flistxattr(source, nil); n > 0 {
		// The state folder's file system may have none.
		_ = hostfs.CopyAttributes(target, "/proc/self/fd/"+strconv.Itoa(source))
	}
	mode := st.Mode & (0o777 | unix.S_ISVTX)
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		mode |= st.Mode & unix.S_ISGID
	}
	return errors.Join(unix.Fchmod(target, mode), setTimes(target, st.Atim, st.Mtim))
}
