package gitdir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// maxBrought is how many objects are recorded for one repository. Past it, only
// the commits from before the first command are the user's.
const maxBrought = 2 << 20

// Ownership is the lasting record of which commits are the user's own. For each
// repository it holds what the refs named before a command first changed it,
// and every object that commands have stored since. An object is recorded before
// git can see it, so a kill loses nothing, and the host may commit or repack at
// any time.
//
// It does not apply to what the user fetches on the host, which is theirs wherever
// it came from. It is safe for concurrent use.
type Ownership struct {
	mu sync.Mutex
	// byPath is by the common git folder's path. byInode follows a folder that
	// the host has moved.
	byPath, byInode map[string]*repository
	// met holds the paths whose inode has been recorded in this session.
	met     map[string]bool
	logbook *logbook
	parsed  parsed
}

// repository is constant once made, but for brought, which Ownership.mu guards.
type repository struct {
	// disowned says that a command made it.
	disowned bool
	roots    []ID
	// brought holds the start of each hash. Two that are confused only cost the
	// user a commit.
	brought map[uint64]struct{}
}

// The kinds of record. Each has a repository's path, and data.
const (
	// recordRoots starts a repository of the user's, with hashes led by their lengths.
	recordRoots = 'R'
	// recordDisowned starts a repository that a command made.
	recordDisowned = 'D'
	// recordInode gives a repository's inode, or a known inode's new path.
	recordInode = 'I'
	// recordBrought lists the first eight bytes of hashes.
	recordBrought = 'B'
)

// OpenOwnership reads the record in file, which is made when first needed. With
// no file, nothing outlasts the process.
func OpenOwnership(file string) (*Ownership, error) {
	o := &Ownership{byPath: map[string]*repository{}, byInode: map[string]*repository{}, met: map[string]bool{}}
	var err error
	if o.logbook, err = openLogbook(file, o.apply); err != nil {
		return nil, fmt.Errorf("cannot tell your commits from those of commands: %w; "+
			"restore that file, or remove it to count every commit made so far as yours", err)
	}
	return o, nil
}

// apply reports whether the record made sense.
func (o *Ownership) apply(kind byte, key string, data []byte) bool {
	r, c := o.byPath[key], cursor{rest: data}
	switch {
	case kind == recordDisowned:
		o.byPath[key] = &repository{disowned: true}
	case kind == recordRoots:
		r = &repository{brought: map[uint64]struct{}{}}
		for len(c.rest) > 0 {
			r.roots = append(r.roots, ID(c.take(c.number(1))))
		}
		o.byPath[key] = r
	case kind == recordInode && r != nil:
		o.byInode[string(data)] = r
	case kind == recordInode && o.byInode[string(data)] != nil:
		o.byPath[key] = o.byInode[string(data)]
	case kind == recordBrought && r != nil && !r.disowned:
		for len(c.rest) > 0 {
			r.brought[uint64(c.number(8))] = struct{}{}
		}
	default:
		return false
	}
	return !c.bad
}

// record needs o.mu.
func (o *Ownership) record(kind byte, key string, data []byte) error {
	if err := o.logbook.append(kind, key, data); err != nil {
		return fmt.Errorf("cannot record what commands add to the repository: %w", err)
	}
	o.apply(kind, key, data)
	return nil
}

// repository returns the record for key. One that is new is the user's, since
// Disown comes before a command makes one.
func (o *Ownership) repository(key string, own, common Folder) (*repository, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.met[key] {
		return o.byPath[key], nil
	}
	inode := inodeOf(key)
	if o.byPath[key] == nil && o.byInode[inode] == nil {
		var roots []byte
		for _, id := range tips(own, common) {
			roots = append(append(roots, byte(len(id))), id...)
		}
		if err := o.record(recordRoots, key, roots); err != nil {
			return nil, err
		}
	}
	if inode != "" && o.byInode[inode] != o.byPath[key] {
		if err := o.record(recordInode, key, []byte(inode)); err != nil {
			return nil, err
		}
	}
	o.met[key] = true
	return o.byPath[key], nil
}

// inodeOf returns "" without a time of birth, since inode numbers are used again.
func inodeOf(path string) string {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return ""
	}
	return fmt.Sprint(st.Ino, st.Btime.Sec, st.Btime.Nsec)
}

// Disown notes that a command is about to make a git folder at key, or to move
// one there. No commit in it will be the user's.
func (o *Ownership) Disown(key string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.met, key)
	if r := o.byPath[key]; r != nil && r.disowned {
		return nil
	}
	return o.record(recordDisowned, key, nil)
}

func shortID[T ID | []byte](id T) uint64 { return binary.BigEndian.Uint64([]byte(id[:8])) }

// Bring records objects that Realm is about to store as a command's.
func (o *Ownership) Bring(key string, own, common Folder, ids []ID) error {
	r, err := o.repository(key, own, common)
	if err != nil || r.disowned {
		return err
	}
	return o.bring(key, r, ids...)
}

// Inherit gives the copy of a repository at key what from knows of the original.
func (o *Ownership) Inherit(key string, from *Ownership, original string) error {
	from.mu.Lock()
	defer from.mu.Unlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	r := from.byPath[original]
	if r == nil {
		return nil
	} else if r.disowned {
		return o.record(recordDisowned, key, nil)
	}
	var roots, brought []byte
	for _, id := range r.roots {
		roots = append(append(roots, byte(len(id))), id...)
	}
	for id := range r.brought {
		brought = binary.BigEndian.AppendUint64(brought, id)
	}
	return errors.Join(o.record(recordRoots, key, roots), o.record(recordBrought, key, brought))
}

// bring records objects as a command's.
func (o *Ownership) bring(key string, r *repository, ids ...ID) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var data []byte
	for _, id := range ids {
		if _, known := r.brought[shortID(id)]; !known && len(r.brought) < maxBrought {
			data = append(data, id[:8]...)
		}
	}
	if data == nil || o.byPath[key] != r {
		return nil
	}
	return o.record(recordBrought, key, data)
}

// brought reports whether a command may have stored the object.
func (o *Ownership) brought(r *repository, id ID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, found := r.brought[shortID(id)]
	return found || len(r.brought) >= maxBrought
}

// Rest makes the record last through a loss of power, and closes its file until
// it is next needed.
func (o *Ownership) Rest() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.logbook.rest()
}
