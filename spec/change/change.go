// Package change describes one change to a file, from the moment it is asked
// for until it is made. The write gate produces changes, the guard rules on
// them and the history records them; none of the three imports another.
package change

import "golang.org/x/sys/unix"

// Op is what a change does to Change.At.
type Op uint8

// The operations.
const (
	// Create makes a regular file. Its content comes later, through a descriptor.
	Create Op = iota + 1
	// Write opens a regular file for writing, or sets its length.
	Write
	Mkdir
	// Symlink makes a link whose text is Change.Target.
	Symlink
	// Mknod makes a FIFO or a socket, as Change.Mode says.
	Mknod
	// Link gives Change.From another name.
	Link
	// Remove takes away a name: a file's, a link's or an empty folder's.
	Remove
	// Rename moves Change.From, with all below it, over whatever is there.
	Rename
	// Exchange swaps it with Change.From.
	Exchange
	// Chmod sets the mode, directly or through an ACL.
	Chmod
	// Annotate sets the group, an extended attribute or a file attribute.
	Annotate
	// Touch sets the times.
	Touch
)

// Actor is who asked for a change. A process can pass for another command's,
// as it can trace one, so an actor names a change and never grants one.
type Actor struct {
	// Call numbers the call that started the process or its ancestor. It is 0
	// for a process that no call started.
	Call uint64
	// Pid is the process as the host numbers it, or 0 for a file tool.
	Pid int
}

// Place is a name in the workspace or a mount.
type Place struct {
	// Path is absolute, as on the host, and free of links. No command can
	// change what it names, or anything below that, until the change is done.
	Path string
	// Stat is nil if nothing is there. Its owner is as the container's mount
	// shows it, which for root's session is not the host's.
	Stat *unix.Stat_t
}

// Is reports whether something of a type such as unix.S_IFDIR is there.
func (p Place) Is(kind uint32) bool { return p.Stat != nil && p.Stat.Mode&unix.S_IFMT == kind }

// Change is one system call's request.
type Change struct {
	Actor Actor
	Op    Op
	At    Place
	// From is set for Link, Rename and Exchange. A file made with O_TMPFILE
	// has a Stat and no Path.
	From   Place
	Target string
	// Mode is the one asked for, before the umask.
	Mode uint32
	// Truncate says that a Write discards the old content.
	Truncate bool
	// Alone says that no other change is under way. See Ruling.Alone.
	Alone bool
}

// Ruling is the answer to a change. The zero value lets it go ahead.
type Ruling struct {
	// Errno refuses it.
	Errno unix.Errno
	// Alone asks to be asked again while no other change is under way, for a
	// ruling that depends on more than the change's own paths.
	Alone bool
	// First is slow work, such as a large copy. The gate lets go of its locks,
	// runs it, and asks again.
	First func()
	// Stage, for a Create or Write, keeps what the command writes out of the
	// file until it has been checked.
	Stage *Stage
	// Done runs after the attempt, before the command hears of it.
	Done func(made bool)
}

// Stage is for a file whose content decides whether it may be written.
type Stage struct {
	// Initial is what a new file holds meanwhile.
	Initial []byte
	// Limit is the most that is read of the content; one byte more is passed
	// on, so that Commit can tell.
	Limit int64
	// Commit judges the content so far, and calls write if the file may have
	// it. With final set, the command has closed the file. No other change is
	// under way. Until write has been called, an open of the file would wait.
	Commit func(content []byte, final bool, write func([]byte) error)
}

// Arbiter rules on changes. Its methods are called from many threads at once,
// each while a command waits.
type Arbiter interface {
	// Locate returns the host's path for one inside, or "" if that lies in
	// neither the workspace nor a mount.
	Locate(inside string) string
	// Holds reports whether the workspace or a mount lies below a path inside.
	Holds(inside string) bool
	Rule(*Change) Ruling
}

// Journal hears of each change in the workspace or a mount that was allowed.
// It is called like an Arbiter, and must not keep the *Change.
type Journal interface {
	// Before runs just before the change is tried. It returns either slow work
	// to do first, after which it is called again, or what to run afterwards.
	// Both may be nil.
	Before(*Change) (first func(), done func(made bool))
}
