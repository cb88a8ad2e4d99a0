package hostfs

import (
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec"
)

const (
	// maxHops is the kernel's own limit.
	maxHops = 40
	// maxSteps bounds the work that a chain of long links can cause.
	maxSteps = 4096
	// maxRaces is how often a path that keeps changing is resolved again.
	maxRaces = 8
)

// errRaced marks a link found where a folder was expected.
var errRaced = errors.New("a link stands where a folder was")

// Find resolves a path that is relative to the workspace, or absolute within
// it, following every link. A path that leads nowhere gives a Place with no Stat.
func (w *Workspace) Find(unsafePath string) (*Place, error) { return w.find(unsafePath, true) }

// FindName is Find for the name itself: a link as the last segment is not followed.
func (w *Workspace) FindName(unsafePath string) (*Place, error) {
	return w.find(strings.TrimSuffix(unsafePath, "/"), false)
}

// find works out a link-free name, and has At open it. Only the second step is
// relied on: whatever a race makes of the first, the kernel refuses a name that
// has a link in it or leaves the pin.
func (w *Workspace) find(unsafePath string, followLast bool) (place *Place, err error) {
	if strings.ContainsRune(unsafePath, 0) {
		return nil, spec.Errorf(spec.SchemaInvalid, "a path must not hold NUL")
	}
	if len(unsafePath) >= unix.PathMax {
		return nil, failure(unsafePath, unix.ENAMETOOLONG)
	}
	for range maxRaces {
		var rel string
		if rel, err = w.resolve(unsafePath, followLast); err == nil {
			place, err = w.At(rel)
		}
		if !errors.Is(err, errRaced) {
			break
		}
	}
	return place, err
}

// resolve follows links itself, since RESOLVE_BENEATH refuses every absolute
// one, and since the rules need the name that a path ends at.
func (w *Workspace) resolve(unsafePath string, followLast bool) (string, error) {
	escape := func(how string) error { return spec.Errorf(spec.PathEscape, "%.256q %s", unsafePath, how) }
	pending, inside := w.segments(w.Unalias(unsafePath))
	if !inside {
		return "", escape("is outside the workspace")
	}
	rel, hops := ".", 0
	for steps := 0; len(pending) > 0; steps++ {
		name := pending[0]
		pending = pending[1:]
		next := path.Join(rel, name)
		switch {
		case steps > maxSteps:
			return "", failure(unsafePath, unix.ENAMETOOLONG)
		case next == "..":
			return "", escape("leads out of the workspace")
		case name == "" || name == "." || name == "..":
			rel = next
			continue
		case len(pending) == 0 && !followLast:
			return next, nil
		}
		kind, target, err := w.inspect(next)
		switch {
		case err != nil:
			return "", err
		case kind == unix.S_IFLNK:
			if hops++; hops > maxHops {
				return "", escape("passes through more than 40 links")
			}
			more, inside := w.segments(w.Unalias(target))
			if !inside {
				return "", escape("leads out of the workspace")
			}
			if pending = append(more, pending...); path.IsAbs(target) {
				rel = "."
			}
		case kind == unix.S_IFDIR || len(pending) == 0:
			rel = next
		default:
			// The rest names what does not exist, and so holds no link.
			whole := path.Join(next, strings.Join(pending, "/"))
			if !filepath.IsLocal(whole) {
				return "", escape("leads out of the workspace")
			}
			if slices.Contains(pending, "..") || whole == next && kind != 0 {
				return "", spec.Errorf(spec.NotFound, "%.256q leads through %q, which is not a folder", unsafePath, next)
			}
			return whole, nil
		}
	}
	return rel, nil
}

// segments splits a path, less the workspace's own if it is absolute.
func (w *Workspace) segments(unsafePath string) (rest []string, inside bool) {
	rest = strings.Split(unsafePath, "/")
	if !path.IsAbs(unsafePath) {
		return rest, true
	}
	for want := range strings.SplitSeq(w.root[1:], "/") {
		for len(rest) > 0 && (rest[0] == "" || rest[0] == ".") {
			rest = rest[1:]
		}
		if len(rest) == 0 || rest[0] != want {
			return nil, false
		}
		rest = rest[1:]
	}
	return rest, true
}

// inspect returns the type of what is at rel, or 0, and a link's text.
func (w *Workspace) inspect(rel string) (kind uint32, target string, err error) {
	fd, stat, err := hold(int(w.pin.Fd()), rel)
	if err != nil || stat == nil {
		return 0, "", failure(rel, err)
	}
	defer unix.Close(fd)
	if kind = stat.Mode & unix.S_IFMT; kind == unix.S_IFLNK {
		target, err = readlink(fd)
	}
	return kind, target, failure(rel, err)
}

// openBeneath is the one way in which a name becomes a descriptor.
func openBeneath(dir int, rel string, flags int, perm uint32) (int, error) {
	how := unix.OpenHow{
		Flags: uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC), Mode: uint64(perm),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_MAGICLINKS,
	}
	for {
		fd, err := unix.Openat2(dir, rel, &how)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// hold takes whatever is at rel by O_PATH, which neither blocks on a FIFO nor
// wakes a device. With nothing there it returns -1 and no error.
func hold(dir int, rel string) (int, *unix.Stat_t, error) {
	fd, err := openBeneath(dir, rel, unix.O_PATH, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return -1, nil, nil
	} else if err != nil {
		return -1, nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		unix.Close(fd)
		return -1, nil, err
	}
	return fd, &stat, nil
}

func readlink(fd int) (string, error) {
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", buf)
	return string(buf[:max(n, 0)]), err
}

// failure classes the kernel's answer about rel. It keeps nil, and a class
// that err has already.
func failure(rel string, err error) error {
	_, classed := errors.AsType[*spec.Error](err)
	errno, _ := errors.AsType[unix.Errno](err)
	switch {
	case classed || errno == 0:
		return err
	case errno == unix.ELOOP:
		return spec.Errorf(spec.PathEscape, "%.256q: %w", rel, errRaced)
	case errno == unix.EXDEV:
		return spec.Errorf(spec.PathEscape, "%.256q was moved out of the workspace", rel)
	case errno == unix.ENAMETOOLONG:
		return spec.Errorf(spec.LimitExceeded, "%.256q is too long: the limits are 255 bytes for a name and 4095 for a path", rel).
			WithHint("use a shorter path")
	}
	return spec.Errorf(spec.IOFailed, "%.256q: %w", rel, errno)
}
