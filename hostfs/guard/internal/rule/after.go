package rule

import (
	"io/fs"
	"slices"

	"realm/spec/change"
)

// after is the world as it would be once a change is made.
type after struct {
	World
	c *Change
}

// origin returns where what will be at path is now. That is "" if nothing will
// be there, and also, with made set, if the change makes it.
func (a after) origin(path string) (now string, made bool) {
	c := a.c
	switch at, from := Within(path, c.Path), c.From != "" && Within(path, c.From); {
	case at && c.From != "":
		return c.From + path[len(c.Path):], false
	case from && c.Op == change.Exchange:
		return c.Path + path[len(c.From):], false
	case from && c.Op == change.Rename, at && c.Op == change.Remove:
		return "", false
	case at && c.makes() != Absent:
		return "", path == c.Path
	}
	return path, false
}

// Origin returns where what will be at path is now, if anywhere.
func (c *Change) Origin(path string) string {
	now, _ := after{c: c}.origin(path)
	return now
}

func (a after) Kind(path string) Kind {
	switch now, made := a.origin(path); {
	case made:
		return a.c.makes()
	case now == "":
		return Absent
	case a.c.Tool && Within(a.c.Path, path) && a.World.Kind(now) == Absent:
		// A file tool makes the folders that lead to its file.
		return Folder
	default:
		return a.World.Kind(now)
	}
}

func (a after) Read(path string, limit int64) ([]byte, error) {
	switch now, made := a.origin(path); {
	case now != "":
		return a.World.Read(now, limit)
	case !made:
		return nil, fs.ErrNotExist
	case a.c.makes() != Regular || a.c.Op == change.Link || int64(len(a.c.Content)) > limit:
		return nil, fs.ErrInvalid
	}
	return a.c.Content, nil
}

// List leaves out the changed entry itself, which is judged on its own.
func (a after) List(dir string) ([]Entry, error) {
	now, _ := a.origin(dir)
	if now == "" || a.World.Kind(now) == Absent {
		return nil, nil
	}
	entries, err := a.World.List(now)
	return slices.DeleteFunc(entries, func(e Entry) bool {
		path := dir + "/" + e.Name
		return path == a.c.Path || path == a.c.From
	}), err
}

func (a after) Readlink(path string) (string, bool) {
	now, made := a.origin(path)
	if now == "" {
		return a.c.Target, made && a.c.Op == change.Symlink
	}
	return a.World.Readlink(now)
}

func (a after) Hidden(path string, kind Kind) string {
	if now, _ := a.origin(path); now != "" {
		return a.World.Hidden(now, kind)
	}
	return ""
}
