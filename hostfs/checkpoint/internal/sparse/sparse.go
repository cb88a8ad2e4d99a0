// Package sparse copies files without filling their holes.
package sparse

import (
	"errors"
	"io"
	"iter"
	"os"

	"golang.org/x/sys/unix"
)

// Extent is a stretch of a file that is all data or all hole.
type Extent struct {
	Offset, Size int64
	Hole         bool
}

// Extents yields the first size bytes of f, and moves its offset. Where the
// file system cannot tell, everything is data.
func Extents(f *os.File, size int64) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		for at := int64(0); at < size; {
			end, err := f.Seek(at, unix.SEEK_DATA)
			hole := errors.Is(err, unix.ENXIO) || err == nil && end > at
			if !hole {
				end, err = f.Seek(at, unix.SEEK_HOLE)
			}
			if err != nil || end <= at || end > size {
				end = size
			}
			if !yield(Extent{at, end - at, hole}) {
				return
			}
			at = end
		}
	}
}

// Copy fills the empty file to with the first size bytes of from, or with all
// of it by reflink, which it reports.
func Copy(to, from *os.File, size int64) (cloned bool, err error) {
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		return true, nil
	}
	for extent := range Extents(from, size) {
		if extent.Hole {
			if err := to.Truncate(extent.Offset + extent.Size); err != nil {
				return false, err
			}
			continue
		}
		for _, f := range []*os.File{to, from} {
			if _, err := f.Seek(extent.Offset, io.SeekStart); err != nil {
				return false, err
			}
		}
		// Between two files, this is copy_file_range.
		if _, err := io.Copy(to, io.LimitReader(from, extent.Size)); err != nil {
			return false, err
		}
	}
	return false, nil
}
