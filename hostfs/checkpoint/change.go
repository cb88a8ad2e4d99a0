package checkpoint

// Change is a path whose entry differs between two trees.
type Change struct {
	Path     string
	Old, New Entry
}

// Real reports whether the workspace changed, as opposed to what is covered.
// Nothing can be said of a path that was left out before.
func (c Change) Real() bool {
	if c.Old.Kind.Covered() {
		return !c.New.Kind.leftOut() || c.New.Kind.unsaved() || c.New.Kind == Special
	}
	return c.Old.Kind == Absent && c.New.Kind.Covered()
}

// Word returns added, changed or deleted.
func (c Change) Word() string {
	switch Absent {
	case c.Old.Kind:
		return "added"
	case c.New.Kind:
		return "deleted"
	}
	return "changed"
}

// Counts counts files, links and folders.
type Counts struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Deleted int `json:"deleted"`
}

func (n *Counts) add(c Change) {
	switch Absent {
	case c.Old.Kind:
		n.Added++
	case c.New.Kind:
		n.Deleted++
	default:
		n.Changed++
	}
}

func countReal(changes []Change) (n Counts) {
	for _, c := range changes {
		if c.Real() {
			n.add(c)
		}
	}
	return n
}

// Note says why a path was left out or left alone.
type Note struct{ Path, Reason string }

// compare lists what differs, each folder before what it holds. It does not
// look below a folder that either side left out.
func (f *forest) compare(from, to Hash) (changes []Change, err error) {
	err = f.descend("", top(from), top(to), &changes)
	return changes, err
}

func (f *forest) descend(path string, from, to Entry, changes *[]Change) error {
	if !from.same(to) {
		*changes = append(*changes, Change{path, from, to})
	}
	if from.Kind == to.Kind && from.Hash == to.Hash || from.Kind.leftOut() && from.Kind != Special || to.Kind.leftOut() && to.Kind != Special {
		return nil
	}
	left, err := f.entries(from)
	if err != nil {
		return err
	}
	right, err := f.entries(to)
	for err == nil && len(left)+len(right) > 0 {
		var a, b Entry
		if len(right) == 0 || len(left) > 0 && left[0].Name <= right[0].Name {
			a, left = left[0], left[1:]
		}
		if len(right) > 0 && (a.Kind == Absent || a.Name == right[0].Name) {
			b, right = right[0], right[1:]
		}
		if a != b {
			err = f.descend(join(path, max(a.Name, b.Name)), a, b, changes)
		}
	}
	return err
}
