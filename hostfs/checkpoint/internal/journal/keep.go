package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/sparse"
	"realm/spec"
)

const (
	// quickBytes are copied at once. More is slow work, done with no lock held.
	quickBytes = 1 << 20
	// maxBacklogBytes of complete steps may wait, uncompressed, when a large copy
	// is to be made. Else each line added to a large log would cost its size.
	maxBacklogBytes = 16 << 20
	// spareBytes of the disk are left to the audit log and the step's own.
	spareBytes = 512 << 10
)

// Loss is content that a change destroyed and the journal could not keep.
type Loss struct {
	// Path and Why are of the first such file.
	Path  string
	Why   Kind
	Count int

	source *Source
}

func (s *Step) lose(path string, why Kind) {
	for i := range s.j.losses {
		if l := &s.j.losses[i]; l.source == s.source {
			l.Count++
			return
		}
	}
	s.j.losses = append(s.j.losses, Loss{path, why, 1, s.source})
}

// prepared is the outcome of slow work for one file.
type prepared struct {
	Version
	ctime int64
}

// newName returns where the step may put one more file.
func (s *Step) newName(cache bool) (string, error) {
	if err := errors.Join(s.j.Step(), s.makeFolder()); err != nil {
		return "", err
	}
	// The count starts afresh in each shim, so the time is added to keep the name apart from
	// those that a killed shim made.
	s.files++
	name := strconv.FormatInt(s.j.order%1e12, 36) + "-" + strconv.Itoa(s.files)
	if !cache {
		return s.Key + "/" + name, nil
	}
	if s.j.folders[s.Key].CacheBytes == 0 {
		if err := os.Mkdir(s.j.path(s.Key+"/"+cacheFolder), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return s.Key + "/" + cacheFolder + "/" + name, nil
}

// discard removes the file that v alone names.
func (s *Step) discard(v *Version) {
	var st unix.Stat_t
	if v.Kept != "" && unix.Lstat(s.j.path(v.Kept), &st) == nil && unix.Unlink(s.j.path(v.Kept)) == nil {
		s.j.charge(s.Key, -roomOf(&st), isCached(v.Kept))
	}
	v.Kept = ""
}

func (j *Journal) secret(name string, p *hostfs.Place) bool {
	return j.Rules.Secret(name, p.Stat, p.Object().Head)
}

// keep saves the file at p as c.Old, or notes why it cannot. With going set the
// file is about to lose this name, and is otherwise about to be written. It
// returns slow work instead if that is needed first.
func (s *Step) keep(c *Change, p *hostfs.Place, going bool) (first func()) {
	j, size, cache := s.j, roomOf(p.Stat), c.Has(InCache)
	if ready, ok := s.prepared[c.Path]; ok {
		delete(s.prepared, c.Path)
		if ready.Inode == p.Stat.Ino {
			// Use the copy even if the file has been written since, and mark the change as mixed. To
			// copy again could go on for ever with a file that is being written.
			if c.Old = ready.Version; ready.ctime != p.Stat.Ctim.Nano() && !going {
				c.Flags |= Mixed
			}
			return nil
		}
	}
	switch {
	case j.secret(c.Path, p):
		c.Old.Lost = Credential
		return nil
	case s.info.Undoes != "" || j.fits(size):
	case size > j.Rules.MaxBytes || s.noRoomFor != 0 && size >= s.noRoomFor && (cache || j.folders[s.Key] == nil || j.folders[s.Key].CacheBytes == 0):
		c.Old.Lost = OverCap
		return nil
	default:
		return func() { s.makeRoom(size, cache) }
	}
	name, err := s.newName(cache)
	// A file that is about to be removed is kept by a hard link, unless it has another name,
	// through which the kept content could still be changed. For a cache that risk is worth
	// the copy saved, and OpenKept notices such a change.
	if err == nil && going && (p.Stat.Nlink == 1 || cache) && p.LinkAt(j.path(name)) == nil {
		c.Old.Kept = name
		j.charge(s.Key, size, cache)
		return nil
	}
	if err != nil {
		c.Old.Lost = DiskFull
		return nil
	}
	if size > quickBytes {
		old, path := c.Old, c.Path
		return func() { s.prepare(path, old, name) }
	}
	j.charge(s.Key, j.copy(&c.Old, p, name), cache)
	return nil
}

// makeRoom drops old history until size more bytes fit. For a cache's file it drops only
// older caches, so that a build never pushes out an edit.
func (s *Step) makeRoom(size int64, cache bool) {
	j := s.j
	j.mu.Lock()
	// Making room for each small file would take longer than the command.
	need := min(size+j.Rules.MaxBytes/16, j.Rules.MaxBytes)
	j.mu.Unlock()
	if cache {
		j.DropCaches(need, s.Key)
	} else {
		j.DropCaches(need, "")
		j.MakeRoom(size)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.fits(size) {
		s.noRoomFor = max(1, size)
	}
}

func (s *Step) prepare(path string, old Version, name string) {
	j := s.j
	if s.info.Undoes == "" && j.backlog() > maxBacklogBytes {
		j.MakeRoom(0)
	}
	p, err := j.Roots.At(path)
	if err != nil {
		return
	}
	defer p.Close()
	if !p.Is(unix.S_IFREG) || p.Stat.Ino != old.Inode {
		return
	}
	ready := prepared{VersionOf(p), p.Stat.Ctim.Nano()}
	size := j.copy(&ready.Version, p, name)
	j.mu.Lock()
	defer j.mu.Unlock()
	if !s.running() {
		_ = os.Remove(j.path(name))
		return
	}
	if j.charge(s.Key, size, isCached(name)); s.prepared == nil {
		s.prepared = map[string]prepared{}
	}
	s.prepared[path] = ready
}

func (j *Journal) backlog() (bytes int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.steps {
		if u := j.folders[s.Key]; s.complete && u != nil {
			bytes += u.Bytes
		}
	}
	return bytes
}

// copy sets v.Kept or v.Lost, and returns the room taken. It needs no lock.
func (j *Journal) copy(v *Version, p *hostfs.Place, name string) int64 {
	from, err := p.Open()
	if err != nil {
		v.Lost = Unreadable
		return 0
	}
	defer from.Close()
	if !HasRoom(j.Dir, roomOf(p.Stat)+spareBytes) {
		v.Lost = DiskFull
		return 0
	}
	fd, err := unix.Open(j.path(name), unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		v.Lost = DiskFull
		return 0
	}
	to := os.NewFile(uintptr(fd), name)
	defer to.Close()
	var st unix.Stat_t
	if _, err = sparse.Copy(to, from, v.Size); errors.Join(err, unix.Fstat(fd, &st)) != nil {
		_ = os.Remove(j.path(name))
		v.Lost = DiskFull
		return 0
	}
	v.Kept, v.Size = name, st.Size
	return roomOf(&st)
}

// HasKept reports whether the file that v.Kept names is still there. A cache's may have been dropped.
func (j *Journal) HasKept(v Version) bool {
	var st unix.Stat_t
	return unix.Lstat(j.path(v.Kept), &st) == nil && v.isIn(&st)
}

// isIn fails for a copy that a power failure has cut short, and for a cache's file
// that was written under another name. A removed log may have grown, which does no harm.
func (v *Version) isIn(st *unix.Stat_t) bool {
	return st.Size >= v.Size && (!isCached(v.Kept) || st.Ino != v.Inode || StampOf(st) == v.Stamp)
}

// OpenKept opens the file that v.Kept names.
func (j *Journal) OpenKept(v Version) (*os.File, error) {
	name := j.path(v.Kept)
	f, err := os.Open(name)
	// A file that was kept by a hard link has its own mode still, which may deny reading.
	if errors.Is(err, fs.ErrPermission) && os.Chmod(name, 0o600) == nil {
		f, err = os.Open(name)
	}
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil || !v.isIn(&st) {
		f.Close()
		return nil, fmt.Errorf("%s is damaged", name)
	}
	return f, nil
}

// Head reads as much of a file as a content rule asks for.
func Head(f *os.File) []byte {
	data, _ := io.ReadAll(io.NewSectionReader(f, 0, spec.HeadBytes))
	return data
}

// findNames lists the files in the workspace that have more than one name.
func (s *Step) findNames() {
	names := map[uint64][]string{}
	var walk func(dir *hostfs.Place)
	walk = func(dir *hostfs.Place) {
		entries, _ := dir.Entries()
		for _, e := range entries {
			if e.Type()&^fs.ModeDir != 0 || e.Name() == "objects" && strings.HasSuffix(dir.Path, ".git") {
				continue
			}
			if p, err := dir.Child(e.Name()); err == nil {
				if p.Is(unix.S_IFDIR) {
					walk(p)
				} else if p.Stat != nil && p.Stat.Nlink > 1 {
					names[p.Stat.Ino] = append(names[p.Stat.Ino], path.Clean(p.Path))
				}
				p.Close()
			}
		}
	}
	if top, err := s.j.Roots.At("."); err == nil {
		walk(top)
		top.Close()
	}
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	s.names = names
}
