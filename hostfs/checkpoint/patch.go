package checkpoint

import (
	"errors"
	"io/fs"

	"realm/hostfs/lines"
	"realm/hostfs/patch"
)

func (d *differ) writePatch(path string, a, b *item) error {
	file := FileDiff{Change: Change{path, a.Kind, b.Kind}}
	if d.request.Patch == nil && (d.looksBinary(a) || d.looksBinary(b)) {
		// It has no lines to count, so the rest need not be read.
		file.Binary = !d.same(*a, *b)
	} else {
		var sides [2]patch.Side
		for i, it := range []*item{a, b} {
			sides[i] = patch.Side{Mode: patch.Mode(it.stat().Mode), Data: []byte(it.Text)}
			if it.Kind != File {
				continue
			}
			var err error
			if sides[i].Data, err = d.read(it, maxReadBytes); it.at != "" && (errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist)) {
				d.leaveOut(path, Unreadable.String())
				return nil
			} else if err != nil {
				return err
			}
		}
		stat, err := patch.Write(d.request.Patch, path, sides[0], sides[1])
		if err != nil {
			return err
		}
		file.Insertions, file.Deletions, file.Binary = stat.Insertions, stat.Deletions, stat.Binary
	}
	d.Files = append(d.Files, file)
	d.add(a.Kind, b.Kind)
	return nil
}

func (d *differ) looksBinary(it *item) bool {
	if it.Kind != File || it.Size <= lines.SniffBytes {
		return false
	}
	head, _ := d.read(it, lines.SniffBytes)
	return lines.Binary(head)
}
