package gate

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is the kernel's own limit for one path.
const maxLinks = 40

// spot is what a name resolved to: an entry in a folder, which need not exist,
// or a file itself. Its descriptors last until the attempt ends.
type spot struct {
	// fd is the folder, or the file if entry is empty.
	fd    int
	entry string
	// slash says that the name ended in a slash, and so asks for a folder.
	slash bool
	// plain says that the name passed through no link and no "..". from is the folder where its
	// resolution began.
	plain bool
	from  int

	// The rest is set by lock. inside is the path that commands see, and host is
	// empty outside the workspace and the mounts.
	inside, host string
	// nameless says that the file has lost the name that it was opened by.
	nameless bool
	stat     unix.Stat_t
	exists   bool
}

// dots reports whether the entry is one that no call can make or remove.
func (s *spot) dots() bool { return s.entry == "." || s.entry == ".." }

// spelled returns the entry with its trailing slash, if it had one, so that the kernel gives its
// usual errors for that.
func (s *spot) spelled() string {
	if s.slash {
		return s.entry + "/"
	}
	return s.entry
}

// walk is one name's resolution.
type walk struct {
	*worker
	links int
}

// entry resolves all but the last segment of a name.
func (w *worker) entry(n name) (spot, unix.Errno) { return (&walk{worker: w}).start(n) }

// file resolves a name to a descriptor of the file itself.
func (w *worker) file(n name) (spot, unix.Errno) {
	if n.unsafePath == "" {
		if n.opened && n.dir < 0 {
			return spot{}, unix.EBADF
		}
		fd, errno := w.keep(w.caller.descriptor(n.dir))
		return spot{fd: fd}, errno
	}
	k := &walk{worker: w}
	s, errno := k.start(n)
	if errno == 0 && (n.follow || s.slash) {
		s, errno = k.follow(s)
	}
	if errno != 0 {
		return s, errno
	}
	fd, errno := k.step(s)
	return spot{fd: fd}, errno
}

func (k *walk) start(n name) (spot, unix.Errno) {
	from, errno := k.root, n.errno
	if errno == 0 && n.unsafePath[0] != '/' {
		from, errno = k.keep(k.caller.descriptor(n.dir))
	}
	if errno != 0 {
		return spot{}, errno
	}
	s, errno := k.split(from, n.unsafePath)
	s.from = from
	return s, errno
}

// searchable returns the kernel's error if the caller may not search the entry's folder. Most
// calls need not ask, since they get that error when they look at the entry.
func (s *spot) searchable() unix.Errno {
	if s.entry == "" {
		return 0
	}
	var st unix.Stat_t
	return errnoOf(unix.Fstatat(s.fd, ".", &st, 0))
}

// split resolves all but the last segment of a path. A relative path starts at the folder from.
func (k *walk) split(from int, unsafePath string) (s spot, errno unix.Errno) {
	if unsafePath[0] == '/' {
		from = k.root
	}
	trimmed := strings.TrimRight(unsafePath, "/")
	cut := strings.LastIndexByte(trimmed, '/')
	folders := strings.TrimLeft(trimmed[:cut+1], "/")
	s = spot{fd: from, entry: trimmed[cut+1:], slash: len(trimmed) < len(unsafePath)}
	if s.entry == "" {
		s.entry = "."
	}
	if s.plain = !strings.Contains(folders, ".."); folders == "" {
		return s, 0
	}
	if s.plain {
		if s.fd, errno = k.beneath(from, folders, unix.O_DIRECTORY); errno != unix.ELOOP {
			return s, errno
		}
	}
	s.plain, s.fd = false, from
	for rest := folders; rest != ""; {
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		if segment == "" {
			continue
		}
		// A process may always enter its own /proc/PID/fd, but the gate is another process and
		// may be denied. So copy the caller's descriptor instead.
		if segment == "fd" && k.isCallersFolder(s.fd) {
			number, after, _ := strings.Cut(strings.TrimLeft(rest, "/"), "/")
			if number == "" {
				s.fd, errno = k.callersFile(s.entry)
				s.entry = ""
				return s, errno
			}
			if s.fd, errno = k.callersFile(number); errno != 0 {
				return s, errno
			}
			rest = after
			continue
		}
		next, errno := k.follow(spot{fd: s.fd, entry: segment, slash: true})
		if errno == 0 {
			s.fd, errno = k.step(next)
		}
		if errno != 0 {
			return s, errno
		}
	}
	return s, 0
}

// beneath opens a path that has no "..", and fails with ELOOP at any link.
func (k *walk) beneath(dir int, unsafePath string, flags uint64) (int, unix.Errno) {
	fd, err := unix.Openat2(dir, unsafePath, &unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	return k.keep(fd, errnoOf(err))
}

// step opens an entry with O_PATH. If the entry is a link, it opens the link itself.
func (k *walk) step(s spot) (int, unix.Errno) {
	flags := uint64(unix.O_NOFOLLOW)
	if s.slash {
		flags |= unix.O_DIRECTORY
	}
	switch {
	case s.entry == "" && s.slash:
		return k.beneath(s.fd, ".", flags)
	case s.entry == "":
		return s.fd, 0
	case s.entry == ".." && sameFile(s.fd, k.root):
		// The kernel stops ".." only at the root of the process that asks, which is the shim. So
		// stop at the container's root here.
		return s.fd, 0
	}
	return k.beneath(s.fd, s.entry, flags)
}

// follow resolves the entry for as long as it is a link.
func (k *walk) follow(s spot) (spot, unix.Errno) { return k.followFor(s, false) }

// followFor is follow. With creates, it stops at a target that ends in a slash, since the kernel
// refuses to create such a name before it looks at what is there.
func (k *walk) followFor(s spot, creates bool) (_ spot, errno unix.Errno) {
	for s.entry != "" && !s.dots() && (!creates || !s.slash) {
		target, unreadable := readlink(s.fd, s.entry)
		if unreadable == unix.EINVAL {
			break
		}
		if isProc(s.fd) {
			switch {
			case s.entry == "self" && isProcRoot(s.fd):
				target, unreadable = itoa(k.caller.pidInside), 0
			case s.entry == "thread-self" && isProcRoot(s.fd):
				target, unreadable = itoa(k.caller.pidInside)+"/task/"+itoa(k.caller.tidInside), 0
			case unreadable == 0 && !isProcRoot(s.fd):
				s.fd, errno = k.jump(s)
				s.entry, s.plain = "", false
				return s, errno
			}
		}
		if unreadable != 0 {
			// The error is not reported here: the call that uses this entry meets it too, and
			// reports it in the kernel's order.
			break
		}
		if k.links++; k.links > maxLinks {
			return s, unix.ELOOP
		}
		slash := s.slash
		if s, errno = k.split(s.fd, target); errno != 0 {
			return s, errno
		}
		s.slash, s.plain = s.slash || slash, false
	}
	return s, 0
}

// jump follows a magic link in /proc/PID, such as cwd or fd/N, which leads straight to a file
// and not to a name. It refuses the supervisor's links, which the gate has the right to follow
// but a command has not.
func (k *walk) jump(s spot) (int, unix.Errno) {
	if pid := k.procOwner(s.fd); pid == 0 || pid == k.supervisorInside {
		return -1, unix.EACCES
	}
	fd, err := unix.Openat(s.fd, s.entry, unix.O_PATH|unix.O_CLOEXEC, 0)
	return k.keep(fd, errnoOf(err))
}

// procOwner returns the process that a folder below /proc belongs to, or 0.
func (k *walk) procOwner(dir int) int {
	for _, name := range []string{"status", "../status"} {
		if fd, errno := k.beneath(dir, name, 0); errno == 0 && isProc(fd) {
			status, err := unix.Openat(k.own, itoa(fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
			if err != nil {
				return 0
			}
			defer unix.Close(status)
			n, _ := unix.Read(status, k.buffer[:])
			return int(field(k.buffer[:max(n, 0)], "Tgid", 10))
		}
	}
	return 0
}

func (k *walk) isCallersFolder(dir int) bool {
	return isProc(dir) && unix.Faccessat(dir, "cmdline", unix.F_OK, 0) == nil && k.procOwner(dir) == k.caller.pidInside
}

func (k *walk) callersFile(number string) (int, unix.Errno) {
	n, err := strconv.ParseUint(number, 10, 31)
	if err != nil || itoa(int(n)) != number {
		return -1, unix.ENOENT
	}
	fd, errno := k.keep(k.caller.descriptor(int(n)))
	if errno == unix.EBADF {
		errno = unix.ENOENT
	}
	return fd, errno
}

func isProc(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC
}

func isProcRoot(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Ino == 1
}

func sameFile(a, b int) bool {
	var x, y unix.Stat_t
	return unix.Fstat(a, &x) == nil && unix.Fstat(b, &y) == nil && x.Dev == y.Dev && x.Ino == y.Ino
}

func readlink(dir int, name string) (string, unix.Errno) {
	var small [256]byte
	n, err := unix.Readlinkat(dir, name, small[:])
	if n < len(small) {
		return string(small[:max(n, 0)]), errnoOf(err)
	}
	large := make([]byte, unix.PathMax)
	n, err = unix.Readlinkat(dir, name, large)
	return string(large[:max(n, 0)]), errnoOf(err)
}
