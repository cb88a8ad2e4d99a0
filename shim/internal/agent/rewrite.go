package agent

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// reservedBytes are set aside for the new tokens, on top of the file's size.
const reservedBytes = 64 << 10

// rewrite is a write of the user's login file, whose room is already taken.
type rewrite struct {
	path string
	// file is the login file itself if inPlace, and otherwise the one to take its place.
	file    *os.File
	inPlace bool
}

// reserve prefers a new file, which no crash leaves half written. But a rename
// fails over a mount point, and leaves the spent token under a hard link's other names.
func reserve(path string) (r *rewrite, err error) {
	var st unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BASIC_STATS, &st); err != nil {
		return nil, err
	}
	r = &rewrite{path: path, inPlace: st.Nlink > 1 || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0}
	room := 2*int64(st.Size) + reservedBytes
	if r.inPlace {
		if r.file, err = os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW, 0); err != nil {
			return nil, err
		}
		if err = unix.Fallocate(int(r.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, room); errors.Is(err, unix.EOPNOTSUPP) {
			err = nil
		}
	} else {
		if r.file, err = os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".realm-"); err != nil {
			return nil, err
		}
		if _, err = r.file.Write(make([]byte, room)); err == nil && os.Geteuid() == 0 {
			err = r.file.Chown(int(st.Uid), int(st.Gid))
		}
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *rewrite) write(doc document) error {
	data, err := format(r.path, doc)
	if err != nil {
		return err
	}
	// Spaces overwrite the old text's end, so the file is valid even before it is cut.
	padded := data
	if info, err := r.file.Stat(); err == nil && r.inPlace {
		padded = append(padded, bytes.Repeat([]byte(" "), max(0, int(info.Size())-len(data)))...)
	}
	if _, err := r.file.WriteAt(padded, 0); err != nil {
		return err
	}
	if err := errors.Join(r.file.Truncate(int64(len(data))), r.file.Sync()); err != nil || r.inPlace {
		return err
	}
	return os.Rename(r.file.Name(), r.path)
}

func (r *rewrite) close() {
	if r.file.Close(); !r.inPlace {
		_ = os.Remove(r.file.Name())
	}
}
