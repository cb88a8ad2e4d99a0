package checkpoint

import (
	"os"

	"realm/hostfs/checkpoint/internal/sparse"
)

// CopySparse fills the empty file to with the first size bytes of from, as the
// history does: by reflink if it can, and else without filling the holes.
func CopySparse(to, from *os.File, size int64) error {
	_, err := sparse.Copy(to, from, size)
	return err
}
