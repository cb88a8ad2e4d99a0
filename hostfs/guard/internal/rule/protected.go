package rule

import (
	"strings"

	"realm/spec/change"
)

// This file has the one way in which a command may change a protected path: to
// make it what it is in a commit of the user's own, as a checkout does.

// MaxProtectedBytes bounds a protected file that a checkout may write.
const MaxProtectedBytes = 16 << 20

// versions returns what path holds in the user's commits, if git's index is locked, as
// it is during a checkout. Any command can take that lock, so it grants nothing: the
// content is judged either way. It only lets other programs be refused at once, when
// they open the file.
func versions(w World, path string) (v Versions, checkingOut bool) {
	top, repository := Checkout(w, path)
	if top == "" || w.Kind(repository.Own+"/index.lock") == Absent {
		return nil, false
	}
	return w.Versions(repository, Relative(top, path)), true
}

// Committed reports whether a commit of the user's has content at path.
func Committed(w World, path string, content []byte) bool {
	top, repository := Checkout(w, path)
	return top != "" && w.Versions(repository, Relative(top, path)).Holds(content)
}

// isRegenerated is for Husky's stubs, which each npm install writes again, and
// fails if it cannot. They may be given the content that they have.
func isRegenerated(w World, path string) bool {
	return strings.Contains(path, "/.husky/_/") && w.Tree(path) != nil
}

func (d *decision) holdsInert(dir string) bool {
	t := d.before.Tree(dir)
	return t.Rules.UnprotectsWithin(t.Name(dir))
}

func (d *decision) arrivesProtected(path string, kind Kind, r role) {
	switch {
	case kind == Folder && d.holdsInert(path):
		return
	case d.c.Tool || path != d.c.Path && !Within(d.c.Path, path):
	case d.c.Known:
		if Committed(d.before, path, d.c.Content) {
			return
		}
		d.refuse(path, r, "is protected, and no commit of the user's has this content")
	case kind == Regular && d.unknown(path) && isRegenerated(d.before, path):
		d.Stage, d.Restoring, d.Alone = true, true, true
		return
	case d.unknown(path), d.c.Op == change.Mkdir:
		if v, checkingOut := versions(d.before, path); checkingOut && v.Any() {
			d.Stage, d.Restoring, d.Alone = kind == Regular, kind == Regular, true
			return
		}
	}
	d.refuse(path, r, reasonProtected)
}

func (d *decision) leavesProtected(path string, kind Kind, r role) {
	if d.c.Tool {
		d.refuse(path, r, reasonProtected)
		return
	}
	// Whoever removes another checkout is not switching off the workspace's checks.
	top, _ := Checkout(d.before, path)
	elsewhere := top != "" && top != d.before.Host().Root && r.key == ""
	_, checkingOut := versions(d.before, path)
	switch removed := d.c.Op == change.Remove; {
	case kind == Folder && removed && (checkingOut || elsewhere || d.holdsInert(path)):
		return
	case kind != Regular || !removed:
	case isRegenerated(d.before, path) && !elsewhere:
		d.Restoring = true
		return
	case checkingOut || elsewhere:
		if content, err := d.before.Read(path, MaxProtectedBytes); err == nil && Committed(d.before, path, content) {
			d.Restoring = checkingOut
			return
		}
	}
	d.refuse(path, r, reasonProtected)
}

// vouch requires that what lies at a path that is about to be protected is the
// user's own, or else that nothing does.
func (d *decision) vouch(path string, r role) {
	switch d.after.Kind(path) {
	case Absent:
		return
	case Regular:
		if content, err := d.after.Read(path, MaxProtectedBytes); err == nil && Committed(d.after, path, content) {
			d.Vetted = append(d.Vetted, path)
			return
		}
	case Folder:
		if entries, err := d.after.List(path); err == nil {
			for _, e := range entries {
				d.vouch(path+"/"+e.Name, r)
			}
			return
		}
	}
	d.refuse(path, r, "would be run or obeyed by the host's git once its folder is a checkout")
}
