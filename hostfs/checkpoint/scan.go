package checkpoint

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint/internal/journal"
	"realm/hostfs/checkpoint/internal/store"
	"realm/hostfs/watch"
)

const (
	// maxPathBytes leaves room for a temporary name within the kernel's limit.
	maxPathBytes = unix.PathMax - 300
	// batch is how many names of one folder a thread takes at a time.
	batch = 128
)

// scan is one look at the workspace. It goes from descriptor to descriptor,
// one name at a time, and follows no link.
type scan struct {
	*History
	filter *filter
	// unstored is set in a scan that only looks. It gets the folders and links.
	unstored map[Hash][]byte

	ctx   context.Context
	fail  context.CancelCauseFunc
	began time.Time
	// threads has room for each further thread that may run.
	threads     chan struct{}
	seen, reads atomic.Int64
	// copying is the bytes on their way in, which the store does not count yet.
	copying atomic.Int64

	// mu guards the rest, and unstored.
	mu       sync.Mutex
	classify *journal.Classifier
	// newLink says that a file has a name that was not known.
	newLink bool
}

var buffers = sync.Pool{New: func() any { return new([store.LargeBytes]byte) }}

// folder returns the node of the open folder dir. old may be nil, and is not changed.
func (s *scan) folder(dir *os.File, path string, e Entry, old *node, look suspect) *node {
	names := slices.Collect(maps.Keys(look.below))
	if look.whole {
		var err error
		if names, err = watch.Names(int(dir.Fd())); err != nil {
			return s.failed(e.Name, err)
		}
	}
	if path == "" {
		names = append(names, self)
	}
	slices.Sort(names)
	fd, rules, found := int(dir.Fd()), s.filter.folder(path), make([]*node, len(names))
	var group sync.WaitGroup
	for i := 0; i < len(names) && s.ctx.Err() == nil; {
		from, to := i, min(len(names), i+1+len(names)/8, i+batch)
		work := func() {
			for j, name := range names[from:to] {
				found[from+j] = s.entry(fd, rules, join(path, name), name, old.kid(name), look.kid(name))
			}
		}
		// The last batch stays here, so that one name costs no thread.
		if i = to; i < len(names) && s.spare() {
			group.Go(func() { work(); <-s.threads })
		} else {
			work()
		}
	}
	group.Wait()

	n := &node{Entry: e}
	if !look.whole {
		n.kids = slices.Clone(old.kids)
		for i, name := range names {
			if at, ok := old.index(name); ok {
				n.kids[at], found[i] = found[i], nil
			}
		}
	}
	n.kids = mergeKids(n.kids, found)
	if old != nil && old.Kind == Dir && s.store.Has(old.Hash) && slices.EqualFunc(n.kids, old.kids, func(a, b *node) bool { return a == b || a.Entry == b.Entry }) {
		n.Hash = old.Hash
		return n
	}
	listing := make([]byte, 0, 64*len(n.kids))
	for _, kid := range n.kids {
		listing = kid.encode(listing)
	}
	n.Hash = s.put(listing)
	return n
}

func (s *scan) spare() bool {
	select {
	case s.threads <- struct{}{}:
		return true
	default:
		return false
	}
}

// mergeKids merges two sorted lists, less their nils.
func mergeKids(a, b []*node) []*node {
	merged := make([]*node, 0, len(a)+len(b))
	for len(a)+len(b) > 0 {
		var next *node
		if len(b) == 0 || len(a) > 0 && (a[0] == nil || b[0] != nil && a[0].Name < b[0].Name) {
			next, a = a[0], a[1:]
		} else {
			next, b = b[0], b[1:]
		}
		if next != nil {
			merged = append(merged, next)
		}
	}
	return merged
}

func (s *scan) stores() bool { return s.unstored == nil }

// put is for a folder or a link.
func (s *scan) put(data []byte) Hash {
	if s.stores() {
		return s.putContent(data)
	}
	h := store.Sum(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unstored[h] = data
	return h
}

func (s *scan) putContent(data []byte) Hash {
	if !s.stores() {
		return store.Sum(data)
	}
	h, err := s.store.Put(data)
	if err != nil {
		s.fail(err)
	}
	return h
}

func leftOut(name string, why Kind) *node { return &node{Entry: Entry{Name: name, Kind: why}} }

// failed returns the node for a name that cannot be read. One that has just gone, or
// become another kind of file, counts as absent: its event will cause another scan.
func (s *scan) failed(name string, err error) *node {
	switch {
	case watch.Gone(err), errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENXIO):
		return nil
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE), errors.Is(err, unix.ENOMEM):
		s.fail(err)
	}
	return leftOut(name, Unreadable)
}

// entry returns nil if nothing is there.
func (s *scan) entry(dir int, rules *folder, path, name string, old *node, look suspect) *node {
	s.mu.Lock()
	gitDir, part := s.classify.Git(path)
	s.mu.Unlock()
	if journal.Transient(path, part) {
		return nil
	}
	s.seen.Add(1)
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return s.failed(name, err)
	}
	e := Entry{Name: name, Mode: st.Mode & 0o7777, UID: st.Uid, GID: st.Gid}
	if path == self {
		e.Kind, e.Hash = Dir, s.put(nil)
		return &node{Entry: e}
	}
	kind := st.Mode & unix.S_IFMT
	if why := s.filter.leavesOut(rules, path, kind == unix.S_IFDIR); why != Absent {
		return leftOut(name, why)
	}
	// A rule that needs the content only sets byContent here. The bytes are judged as they
	// are stored, or a credential could take the file's place between the check and the
	// copy.
	byContent := false
	if s.Rules.Credential(path, kind == unix.S_IFDIR, func() []byte { byContent = true; return nil }).Denied || s.Secret(s.roots.HostPath(path), &st) {
		return leftOut(name, Credential)
	}
	switch {
	case len(path) > maxPathBytes:
		return leftOut(name, Unreadable)
	case kind == unix.S_IFDIR:
		// The dot asks for search permission too.
		fd, err := watch.Open(dir, name+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			return s.failed(name, err)
		}
		f := os.NewFile(uintptr(fd), path)
		defer f.Close()
		e.Kind, look.whole = Dir, look.whole || old == nil || old.Kind != Dir
		return s.folder(f, path, e, old, look)
	case kind == unix.S_IFLNK:
		var target [unix.PathMax]byte
		n, err := unix.Readlinkat(dir, name, target[:])
		if err != nil {
			return s.failed(name, err)
		}
		e.Kind, e.Hash = Symlink, s.put(slices.Clone(target[:n]))
		return &node{Entry: e}
	case kind != unix.S_IFREG:
		return leftOut(name, Special)
	}
	if st.Size > s.Policy.MaxFileBytes && part != journal.GitObject {
		return leftOut(name, TooLarge)
	}
	if st.Nlink > 1 && part != journal.GitObject && s.stores() {
		s.noteLink(path)
	}
	if old != nil && old.Kind == File && old.stamp == stampOf(&st) && !look.written && !byContent && (!s.stores() || s.store.Has(old.Hash)) {
		return old
	}
	if e.Kind = File; part != journal.GitIndex {
		gitDir = ""
	}
	return s.file(dir, path, e, old, byContent, gitDir)
}

// noteLink has a file checked at every scan, since a write under another of
// its names may cause no event.
func (s *scan) noteLink(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newLink = s.newLink || !s.linked[path]
	s.linked[path] = true
}
