package journal

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/store"
)

// Kind is what lies at a path, or why it was left out. The values are stored.
type Kind byte

// The kinds. Those in upper case are left out: only their names are kept, so
// that being left out is never mistaken for being absent.
const (
	Absent  Kind = 0
	File    Kind = 'f'
	Dir     Kind = 'd'
	Symlink Kind = 'l'
	// Ref is one of git's refs, wherever git keeps it.
	Ref Kind = 'r'

	Ignored    Kind = 'I'
	Excluded   Kind = 'E'
	Credential Kind = 'C'
	TooLarge   Kind = 'L'
	OverCap    Kind = 'O'
	DiskFull   Kind = 'F'
	Unreadable Kind = 'U'
	Special    Kind = 'S'
)

// Held reports whether the thing itself is held.
func (k Kind) Held() bool { return k >= 'a' }

// LeftOut reports whether something is there that is not held.
func (k Kind) LeftOut() bool { return k != Absent && !k.Held() }

// Unsaved is what would have been held if it could.
func (k Kind) Unsaved() bool {
	return k == TooLarge || k == OverCap || k == DiskFull || k == Unreadable
}

func (k Kind) String() string {
	return map[Kind]string{
		File: "file", Dir: "dir", Symlink: "symlink", Ref: "ref",
		Ignored: "ignored by git", Excluded: "in checkpoints.exclude", Credential: "a credential",
		TooLarge: "over checkpoints.maxFileBytes", OverCap: "no room within checkpoints.maxBytes",
		DiskFull: "the state folder could not take it", Unreadable: "unreadable", Special: "a socket, pipe or device",
	}[k]
}

// Stamp tells a file's content from its earlier and later ones without reading
// it. It lasts through a rename, which the ctime would not.
type Stamp struct {
	Inode       uint64
	Size, Mtime int64
}

// StampOf returns the stamp of a regular file.
func StampOf(st *unix.Stat_t) Stamp { return Stamp{st.Ino, st.Size, st.Mtim.Nano()} }

// Version is what a path held at one moment. A file's content is in the store
// under Hash, or in the journal's folder under Kept, or known only by its Stamp.
type Version struct {
	Kind Kind
	// Lost says why a file's content could not be kept.
	Lost Kind
	hostfs.Attributes
	Stamp
	Hash store.Hash
	Kept string
	// Text is a link's target, a ref's value, or the gist of a git index.
	Text string
}

// VersionOf describes what is at p, without reading a file.
func VersionOf(p *hostfs.Place) Version {
	if p.Stat == nil {
		return Version{}
	}
	v := Version{Kind: kindOf(p.Stat), Attributes: hostfs.Attributes{Mode: p.Stat.Mode & 0o7777, UID: p.Stat.Uid, GID: p.Stat.Gid}}
	switch v.Kind {
	case File:
		v.Stamp = StampOf(p.Stat)
	case Symlink:
		v.Text, _ = p.Readlink()
	}
	return v
}

func kindOf(st *unix.Stat_t) Kind {
	if st == nil {
		return Absent
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return File
	case unix.S_IFDIR:
		return Dir
	case unix.S_IFLNK:
		return Symlink
	}
	return Special
}

// describes reports whether nothing has happened between v and st.
func (v *Version) describes(st *unix.Stat_t) bool {
	return v.Kind == kindOf(st) && (st == nil || v.Mode == st.Mode&0o7777 && (v.Kind != File || v.Stamp == StampOf(st)))
}

// Change is what one step did to one path, with nobody else in between. A step
// has several for a path that others changed meanwhile.
type Change struct {
	// Path is relative to the workspace, which itself is ".". In a git folder
	// outside it, it is absolute.
	Path string
	// From is set if New was moved from there, which left nothing behind.
	From string
	// Order sorts the changes of all steps by when they began.
	Order    int64
	Old, New Version
	Flags    Flags
}

// Flags say more of a change. The values are stored.
type Flags byte

// The flags.
const (
	// OfRef is for a ref, whose Path is its git folder and its name.
	OfRef Flags = 1 << iota
	// InCache is for a path that a tool can make again.
	InCache
	// Mixed says that New may hold another's writes as well.
	Mixed
	// OfMove is for a folder that came or went by a rename.
	OfMove
	// ModeOnly says that the content stayed.
	ModeOnly
)

// Has reports whether c has a flag.
func (c *Change) Has(f Flags) bool { return c.Flags&f != 0 }

// Sort puts changes in the order in which they were made.
func Sort(changes []Change) {
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Order, b.Order) })
}
