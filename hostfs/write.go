package hostfs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// WriteOptions adjust a write. The zero value replaces a regular file, keeping
// its mode and owner, or makes a new one as the user would.
type WriteOptions struct {
	// Judge, if set, is asked again just before the rename: about what is there
	// by then, and about the new content.
	Judge Judge
	// IfMatch, if set, is the SHA-256 that the file must have at the rename.
	IfMatch string
	// Alone, if set, runs the last look and the rename while no command changes a name.
	Alone func(func() error) error
	// Perm, if set, gives the permission bits.
	Perm *fs.FileMode
	// Force also replaces a link, FIFO, socket or device.
	Force bool
}

// Digest describes content without holding it.
type Digest struct {
	SHA256 string
	Bytes  int64
}

// Write replaces the file with content, atomically and durably, and makes
// missing parents. The Digest is set if and only if the file was replaced.
func (p *Place) Write(ctx context.Context, content io.Reader, o WriteOptions) (Digest, error) {
	w := write{Place: p, WriteOptions: o}
	if err := w.replaceable(p); err != nil {
		return Digest{}, err
	}
	var err error
	if w.temp, err = p.newTemp(); err != nil {
		return Digest{}, err
	}
	defer w.temp.discard()
	defer func() { w.file.Close() }()
	for _, s := range []struct {
		name string
		do   func() error
	}{
		{"create", w.create},
		{"fill", func() error { return w.fill(ctx, content) }},
		{"own", w.own},
		{"sync", func() error { return w.file.Sync() }},
	} {
		if err := p.w.stage(s.name, s.do); err != nil {
			return Digest{}, unwritten(p.Path, err)
		}
	}
	if err := w.commit(ctx); err != nil {
		return Digest{}, unwritten(p.Path, err)
	}
	if err := p.w.stage("sync folder", func() error { return syncFolder(p.dir) }); err != nil {
		return w.digest, spec.Errorf(spec.IOFailed, "%q was written, but a power failure may undo that: %w", p.Path, err)
	}
	return w.digest, nil
}

func (w *Workspace) stage(name string, do func() error) error {
	if w.beforeStage != nil {
		if err := w.beforeStage(name); err != nil {
			return err
		}
	}
	return do()
}

func unwritten(rel string, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	if e, classed := errors.AsType[*spec.Error](err); classed {
		return e
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	return spec.Errorf(spec.WriteNotAtomic, "cannot write %q: %w", rel, err)
}

// write is one Write under way.
type write struct {
	*Place
	WriteOptions
	temp   *temp
	file   *os.File
	digest Digest
}

func (w *write) commit(ctx context.Context) error {
	do := func() error {
		if err := w.w.stage("recheck", func() error { return w.recheck(ctx) }); err != nil {
			return err
		}
		return w.w.stage("rename", func() error { return w.temp.moveTo(w.Place) })
	}
	if w.Alone == nil {
		return do()
	}
	return w.Alone(do)
}

func (w *write) replaceable(now *Place) error {
	if w.Force && !now.Is(unix.S_IFDIR) {
		return nil
	}
	return now.Writable()
}

// Writable fails if something other than a regular file is there.
func (p *Place) Writable() error {
	if p.Stat == nil {
		return nil
	}
	if target, err := p.Readlink(); err == nil {
		return spec.Errorf(spec.PathEscape, "%q is a link, to %.256q, and a write does not follow one", p.Path, target).
			WithHint("write to the file that it leads to, or remove the link first")
	}
	return p.Require(unix.S_IFREG)
}

func (w *write) create() error {
	// For a new file the kernel applies the umask or the folder's default ACL.
	// Any other stays private until it has the mode that it is to have.
	perm := uint32(0o666)
	if w.Is(unix.S_IFREG) || w.Perm != nil {
		perm = 0o600
	}
	fd, err := openBeneath(w.temp.dir, w.temp.name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, perm)
	if err == nil {
		w.file = os.NewFile(uintptr(fd), w.Path)
	}
	return err
}

func (w *write) fill(ctx context.Context, content io.Reader) (err error) {
	w.digest, err = copyDigest(ctx, w.file, content)
	return err
}

// own gives the new file its owner and mode. Setuid and setgid do not pass to
// new content, as they would not through an ordinary user's write.
func (w *write) own() error {
	fd := int(w.file.Fd())
	var err error
	if w.Is(unix.S_IFREG) {
		if err := unix.Fchown(fd, int(w.Stat.Uid), int(w.Stat.Gid)); err != nil {
			return spec.Errorf(spec.WriteNotAtomic, "cannot keep the owner of %q, %d:%d: %w", w.Path, w.Stat.Uid, w.Stat.Gid, err).
				WithHint("the file is unchanged; remove it first if it may change owner")
		}
		if err = CopyAttributes(fd, byDescriptor(w.fd)); err == nil {
			err = unix.Fchmod(fd, w.Stat.Mode&0o777)
		}
	} else {
		err = w.w.giveToOwner(fd, w.temp.dir)
	}
	if err != nil || w.Perm == nil {
		return err
	}
	return w.file.Chmod(w.Perm.Perm())
}

// CopyAttributes copies the ACL and the user's extended attributes.
// Without its ACL, a mode's group bits would grant what only the mask did.
func CopyAttributes(fd int, from string) error {
	const acl, maxBytes = "system.posix_acl_access", 64 << 10
	// One that came from the folder's default is not the old file's.
	_ = unix.Fremovexattr(fd, acl)
	if n, err := unix.Listxattr(from, nil); n <= 0 || err != nil {
		return nil
	}
	buf := make([]byte, maxBytes)
	n, err := unix.Listxattr(from, buf)
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
		if name != acl && !strings.HasPrefix(name, "user.") {
			continue
		}
		n, err := unix.Getxattr(from, name, buf)
		if err == nil {
			err = unix.Fsetxattr(fd, name, buf[:n], 0)
		}
		if err != nil && name == acl {
			return err
		}
	}
	return nil
}

// recheck looks the path up afresh, since content may have taken any time to
// arrive, and commands and the host do not take Realm's locks.
func (w *write) recheck(ctx context.Context) error {
	now, err := w.w.At(w.Path)
	if err != nil {
		return err
	}
	defer now.Close()
	if w.Judge != nil {
		if err := w.Judge.MayWrite(now.Object()); err != nil {
			return err
		}
		if err := w.Judge.MayWrite(Object{Path: w.Path, Head: func() []byte { return head(w.file) }}); err != nil {
			return err
		}
	}
	if err := w.replaceable(now); err != nil {
		return err
	}
	if err := w.stillThere(); err != nil {
		return err
	}
	return now.Match(ctx, w.IfMatch)
}

// stillThere fails if the folder that p holds is no longer at its path.
func (p *Place) stillThere() error {
	var held unix.Stat_t
	if err := unix.Fstat(p.dir, &held); err != nil {
		return failure(p.Path, err)
	}
	fd, named, err := hold(int(p.w.pin.Fd()), p.folder())
	if err != nil {
		return failure(p.Path, err)
	}
	if named != nil {
		unix.Close(fd)
	}
	if named == nil || named.Dev != held.Dev || named.Ino != held.Ino {
		return spec.Errorf(spec.LockConflict, "the folder of %q was moved or removed meanwhile", p.Path)
	}
	return nil
}

// Match fails with LockConflict unless the file has the given SHA-256. An empty
// one matches anything.
func (p *Place) Match(ctx context.Context, sum string) error {
	if sum == "" {
		return nil
	}
	if p.Stat == nil {
		return spec.Errorf(spec.LockConflict, "%q no longer exists", p.Path)
	}
	f, err := p.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	has, err := copyDigest(ctx, io.Discard, f)
	if err == nil && !strings.EqualFold(has.SHA256, sum) {
		return spec.Errorf(spec.LockConflict, "%q has changed since it was read", p.Path)
	}
	return failure(p.Path, err)
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// copyDigest is io.Copy that hashes, and stops when ctx ends.
func copyDigest(ctx context.Context, dst io.Writer, src io.Reader) (Digest, error) {
	hash := sha256.New()
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	n, err := io.CopyBuffer(io.MultiWriter(dst, hash), interruptible{ctx, src}, buffer[:])
	return Digest{SHA256: hex.EncodeToString(hash.Sum(nil)), Bytes: n}, err
}

type interruptible struct {
	ctx context.Context
	src io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.src.Read(p)
}
