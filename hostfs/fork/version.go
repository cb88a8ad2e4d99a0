package fork

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/gitdir"
	"realm/hostfs/patch"
	"realm/spec"
)

const (
	// maxTextBytes is the largest file that is kept, shown in a patch or merged by
	// line. A larger one is accepted whole, and hashed only once it has changed.
	maxTextBytes = 32 << 20
	// maxHashedBytes bounds how long one file, which may be all holes, holds up a
	// comparison. A larger one is known by its size and time.
	maxHashedBytes = 1 << 30
)

// version is what one path holds. The zero value is nothing.
type version struct {
	// Mode is the type and the permission bits.
	Mode  uint32 `json:"mode,omitempty"`
	Size  int64  `json:"size,omitempty"`
	Mtime int64  `json:"mtime,omitempty"`
	// Ctime is that of the fork's file, while which it need not be read again.
	Ctime int64 `json:"ctime,omitempty"`
	// Sum is the SHA-256 of the content or a link's target, in hex.
	Sum     string `json:"sum,omitempty"`
	Ignored bool   `json:"ignored,omitempty"`
	// The content is git's Blob, or else Packed bytes at Offset in contentFile, or is not kept.
	Blob   string `json:"blob,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	Packed int64  `json:"packed,omitempty"`
}

func versionOf(st *unix.Stat_t) version {
	return version{Mode: st.Mode & (unix.S_IFMT | 0o777), Size: st.Size, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano()}
}

func (v version) kind() uint32   { return v.Mode & unix.S_IFMT }
func (v version) exists() bool   { return v.Mode != 0 }
func (v version) isFolder() bool { return v.kind() == unix.S_IFDIR }
func (v version) isLink() bool   { return v.kind() == unix.S_IFLNK }
func (v version) isFile() bool   { return v.kind() == unix.S_IFREG }

// sameContent goes by size and time where either has not been hashed.
func (v version) sameContent(w version) bool {
	switch {
	case v.kind() != w.kind():
		return false
	case !v.exists() || v.isFolder():
		return true
	case v.Sum != "" && w.Sum != "":
		return v.Sum == w.Sum
	}
	return v.Size == w.Size && v.Mtime == w.Mtime
}

func (v version) same(w version) bool { return v.Mode == w.Mode && v.sameContent(w) }

// alike is same, but for the permissions that git does not track.
func (v version) alike(w version) bool {
	return patch.Mode(v.Mode) == patch.Mode(w.Mode) && v.sameContent(w)
}

// key names a path in the start and the ledger. A folder's ends in a slash, so a
// file that becomes a folder is two changes: one goes, and the other comes.
func key(path string, isFolder bool) string {
	if isFolder {
		return path + "/"
	}
	return path
}

func sum(data []byte) string {
	hash := sha256.Sum256(data)
	return hex.EncodeToString(hash[:])
}

// file is a version, and the way to its content: data, or else path in a tree,
// or else what the fork has kept.
type file struct {
	version
	path string
	in   *hostfs.Workspace
	data []byte
}

// holding returns f with other content.
func (f file) holding(data []byte) file {
	return file{version: version{Mode: f.Mode, Size: int64(len(data)), Sum: sum(data), Ignored: f.Ignored}, path: f.path, data: append([]byte{}, data...)}
}

// look returns what is at path now. Behind a link or a file there is nothing.
func look(in *hostfs.Workspace, path string) (file, error) {
	place, err := in.At(path)
	if spec.CodeOf(err) == spec.PathEscape {
		return file{path: path, in: in}, nil
	} else if err != nil {
		return file{}, err
	}
	defer place.Close()
	v, _, err := examine(place)
	return file{version: v, path: path, in: in}, err
}

// examine also returns the content, up to maxTextBytes.
func examine(place *hostfs.Place) (v version, data []byte, err error) {
	if place.Stat == nil {
		return v, nil, nil
	}
	switch v = versionOf(place.Stat); {
	case v.isLink():
		target, err := place.Readlink()
		v.Sum = sum([]byte(target))
		return v, []byte(target), err
	case !v.isFile():
		return v, nil, nil
	}
	opened, err := place.Open()
	if err != nil {
		return v, nil, err
	}
	defer opened.Close()
	if v.Size <= maxTextBytes {
		data = make([]byte, v.Size)
		if _, err = io.ReadFull(opened, data); err == io.ErrUnexpectedEOF || err == io.EOF { //nolint:errorlint // ReadFull does not wrap them.
			err = errMoved(place.Path)
		}
		v.Sum = sum(data)
	} else if v.Size <= maxHashedBytes {
		hash := sha256.New()
		if _, err = io.CopyN(hash, opened, v.Size); errors.Is(err, io.EOF) {
			err = errMoved(place.Path)
		}
		v.Sum = hex.EncodeToString(hash.Sum(nil))
	}
	return v, data, err
}

func errMoved(path string) error {
	return spec.Errorf(spec.LockConflict, "%q changed while the fork was being compared", path).WithHint("try again, or first stop what writes to it")
}

// read returns a file's content. ok is false if it is too large, or was not kept.
func (f *Fork) read(x file) (data []byte, ok bool, err error) {
	switch {
	case x.data != nil || !x.exists():
		return x.data, true, nil
	case x.Size > maxTextBytes:
		return nil, false, nil
	case x.in != nil:
		place, err := x.in.At(x.path)
		if err != nil {
			return nil, false, err
		}
		defer place.Close()
		now, data, err := examine(place)
		if !now.sameContent(x.version) {
			err = cmp.Or(err, errMoved(x.path))
		}
		return data, err == nil, err
	case x.Packed != 0:
		data = f.content.get(x.version)
	case x.Blob != "":
		data = f.blob(x.path, gitdir.ParseID(x.Blob))
	}
	if x.Sum != "" && sum(data) == x.Sum {
		return data, true, nil
	}
	// The workspace may still have it.
	x.in = f.origin.Workspace
	data, ok, _ = f.read(x)
	return data, ok, nil
}
