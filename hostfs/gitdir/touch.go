package gitdir

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec/change"
)

// Touch must be called before each change that a command makes to, from or in
// the git folder at key. An error refuses the change; one that is unix.EXDEV
// only tells a program to copy a file, and not link it.
//
// Git finds an object by the name of a loose file, or in an index of packs. So
// those names are recorded, and an index is read as it is put in place, as git
// does it, from a finished file. Any other way to add objects to a repository of
// the user's is refused.
func (o *Ownership) Touch(key string, own, common Folder, c *change.Change) error {
	arrives := slices.Contains([]change.Op{change.Create, change.Mkdir, change.Symlink, change.Mknod, change.Link, change.Rename, change.Exchange}, c.Op)
	if arrives && c.At.Path == key || c.Op == change.Exchange && c.From.Path == key {
		return o.Disown(key)
	}
	r, err := o.repository(key, own, common)
	if err != nil || r.disowned || !arrives && c.Op != change.Write {
		return err
	}
	at, from := inStore(key, c.At.Path), inStore(key, c.From.Path)
	if at == "" && from == "" {
		return nil
	}
	if err := checkStoreChange(c, at, from); err != nil {
		return err
	}
	if id := looseID(at); id != "" && c.At.Stat == nil {
		return o.bring(key, r, id)
	}
	if open := indexOpener(at); open != nil {
		ids, err := newObjects(common, strings.TrimPrefix(c.From.Path, key+"/"), open)
		if err != nil {
			return fmt.Errorf("cannot tell which objects %s adds: %w", at, err)
		}
		return o.bring(key, r, ids...)
	}
	return nil
}

// inStore returns a path's name in the git folder if that starts with objects.
// It is in lower case, as a file system that ignores case would match it.
func inStore(key, hostPath string) string {
	name, inside := strings.CutPrefix(hostPath, key+"/")
	if first, _, _ := strings.Cut(name, "/"); !inside || !strings.EqualFold(first, "objects") {
		return ""
	}
	return strings.ToLower(name)
}

func looseID(name string) ID {
	if parts := strings.Split(name, "/"); len(parts) == 3 && len(parts[1]) == 2 {
		return ParseID(parts[1] + parts[2])
	}
	return ""
}

// indexOpener returns nil unless git would look for objects in the file.
func indexOpener(name string) func(*os.File) (*packIndex, error) {
	switch {
	case path.Dir(name) == "objects/pack" && path.Ext(name) == ".idx":
		return openPackIndex
	case name == "objects/pack/multi-pack-index", strings.HasPrefix(name, "objects/pack/") && path.Ext(name) == ".midx":
		return openMultiPackIndex
	}
	return nil
}

// checkStoreChange refuses what would let objects arrive unseen, above all a
// way to write an index after it has been read.
func checkStoreChange(c *change.Change, at, from string) error {
	moves := c.Op == change.Link || c.Op == change.Rename
	shared := func(p change.Place) bool { return p.Stat != nil && p.Stat.Nlink > 1 }
	var what string
	switch {
	case c.Op == change.Symlink, c.Op == change.Mknod, c.Op == change.Exchange, moves && !c.From.Is(unix.S_IFREG):
		what = "only regular files can be moved or linked among git's objects"
	case at == "" && (c.Op == change.Link || shared(c.From)):
		return fmt.Errorf("git's objects can be copied, but not linked to: %w", unix.EXDEV)
	case at == "objects/info/alternates":
		what = "the repository cannot be made to borrow objects"
	case c.Op == change.Write && shared(c.At):
		what = "a file with two names among git's objects cannot be written"
	case indexOpener(at) != nil && (!moves || from == "" || shared(c.From) && indexOpener(from) == nil):
		what = "a pack index must be moved into place from another name among git's objects"
	default:
		return nil
	}
	return errors.New(what + ", or a command's commits could pass for the user's")
}

// newObjects returns what an index lists and the store lacks. What the store
// has is the user's or is recorded already, and git gc lists it all again.
func newObjects(common Folder, name string, open func(*os.File) (*packIndex, error)) ([]ID, error) {
	f, err := common.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if openForWriting(f) {
		return nil, errors.New("it is still open for writing")
	}
	index, err := open(f)
	if err != nil {
		return nil, err
	}
	store := openObjects(common)
	defer store.close()
	fresh := map[ID]struct{}{}
	if err := index.each(func(id []byte) { fresh[ID(id)] = struct{}{} }); err != nil {
		return nil, err
	}
	for _, p := range store.packs {
		// A search reads the file some twenty times; a listing, once for thousands.
		if len(fresh) > p.count/256 {
			_ = p.each(func(id []byte) { delete(fresh, ID(id)) })
		} else {
			maps.DeleteFunc(fresh, func(id ID, _ struct{}) bool { _, found := p.find(id); return found })
		}
	}
	listed := map[ID]bool{}
	for id := range fresh {
		if dir := path.Dir(LooseName(id)); !listed[id[:1]] {
			listed[id[:1]] = true
			for _, name := range common.List(dir) {
				delete(fresh, looseID(dir+"/"+name))
			}
		}
	}
	return slices.Collect(maps.Keys(fresh)), nil
}

// openForWriting asks for a read lease, which the kernel refuses while any
// process can write the file. A network file system refuses it for reasons of
// its own, so there the answer is no.
func openForWriting(f *os.File) bool {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	var fs unix.Statfs_t
	_ = unix.Fstatfs(int(f.Fd()), &fs)
	remote := []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}
	return errors.Is(err, unix.EAGAIN) && !slices.Contains(remote, uint32(fs.Type))
}
