package checkpoint

import (
	"io"

	"golang.org/x/sys/unix"

	"realm/hostfs/patch"
)

func (h *History) side(e Entry) (s patch.Side, err error) {
	if s.Mode = patch.Mode(map[Kind]uint32{File: unix.S_IFREG, Symlink: unix.S_IFLNK}[e.Kind] | e.Mode); s.Mode != 0 {
		s.Data, err = h.store.Read(e.Hash)
	}
	return s, err
}

func (h *History) writePatch(to io.Writer, c Change) (FileDiff, error) {
	a, err := h.side(c.Old)
	if err != nil {
		return FileDiff{}, err
	}
	b, err := h.side(c.New)
	if err != nil {
		return FileDiff{}, err
	}
	stat, err := patch.Write(to, c.Path, a, b)
	return FileDiff{c, stat.Insertions, stat.Deletions, stat.Binary}, err
}
