package hostfs

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Entry is one name in a listing.
type Entry struct {
	// Name is relative to the listed folder.
	Name string
	// Type has only type bits.
	Type fs.FileMode
	// Target is a link's text.
	Target string
}

// ListLimits bound a listing. Bytes counts names and targets.
type ListLimits struct{ Depth, Entries, Bytes int }

// List returns what lies below a folder, sorted. It goes level by level, so a
// limit costs the deepest names. A folder that is unreadable, or that judge
// refuses, is named but not entered.
func (p *Place) List(ctx context.Context, judge Judge, limits ListLimits) (entries []Entry, truncated bool, err error) {
	l := listing{room: limits}
	if err := l.add(p, "."); err != nil {
		return nil, false, err
	}
	for i := 0; i < len(l.entries) && !l.truncated; i++ {
		if err := ctx.Err(); err != nil {
			return nil, false, err
		}
		e := l.entries[i]
		if !e.Type.IsDir() || strings.Count(e.Name, "/")+1 >= limits.Depth {
			continue
		}
		if folder, err := p.w.At(path.Join(p.Path, e.Name)); err == nil {
			if judge.MayRead(folder.Object()) == nil {
				_ = l.add(folder, e.Name)
			}
			folder.Close()
		}
	}
	slices.SortFunc(l.entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return l.entries, l.truncated, nil
}

type listing struct {
	room      ListLimits
	entries   []Entry
	truncated bool
}

func (l *listing) add(folder *Place, prefix string) error {
	found, err := folder.Entries()
	for _, f := range found {
		e := Entry{Name: path.Join(prefix, f.Name()), Type: f.Type()}
		if e.Type == fs.ModeSymlink {
			if link, err := folder.Child(f.Name()); err == nil {
				// One that has just gone is listed with no target.
				e.Target, _ = link.Readlink()
				link.Close()
			}
		}
		l.room.Bytes -= len(e.Name) + len(e.Target)
		if l.truncated = l.room.Bytes < 0 || len(l.entries) == l.room.Entries; l.truncated {
			break
		}
		l.entries = append(l.entries, e)
	}
	return err
}
