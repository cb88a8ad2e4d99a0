package journal

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"realm/hostfs/gitdir"
)

// Refs returns the refs that a git folder itself holds, each with the text that
// a loose one has, less its newline.
func Refs(dir gitdir.Folder) (map[string]string, error) {
	refs, err := gitdir.Refs(dir, dir)
	texts := make(map[string]string, len(refs))
	for name, ref := range refs {
		// A name comes from a file that a command may have written, and will become a path.
		if name != "HEAD" && (!strings.HasPrefix(name, "refs/") || path.Clean(name) != name || IsAside(name)) {
			continue
		}
		if texts[name] = ref.ID.String(); ref.Target != "" {
			texts[name] = "ref: " + ref.Target
		}
	}
	return texts, err
}

// RefChanges lists how the refs of the git folder dir differ.
func RefChanges(dir string, before, after map[string]string) (changes []Change) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	names = slices.DeleteFunc(names, func(name string) bool { return before[name] == after[name] })
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		changes = append(changes, Change{Path: path.Join(dir, name), Old: RefVersion(before[name]), New: RefVersion(after[name]), Flags: OfRef})
	}
	return changes
}

// RefVersion takes an empty text for a ref that does not exist.
func RefVersion(text string) Version {
	if text == "" {
		return Version{}
	}
	return Version{Kind: Ref, Text: text}
}

// only shows gitdir.Refs one file of a git folder, so that it reads no other.
type only struct {
	Folder
	name string
}

func (o only) Open(name string) (*os.File, error) {
	if name != o.name {
		return nil, fs.ErrNotExist
	}
	return o.Folder.Open(name)
}

func (o only) List(dir string) []string {
	rest, ok := strings.CutPrefix(o.name, dir+"/")
	if next, _, _ := strings.Cut(rest, "/"); ok {
		return []string{next}
	}
	return nil
}

// Packed returns the refs in a git folder's packed-refs.
func Packed(dir Folder) map[string]string {
	refs, _ := Refs(only{dir, "packed-refs"})
	return refs
}

// packedRefs is the last packed-refs file that was read. A fetch asks for it
// once for each new ref.
type packedRefs struct {
	stamp Stamp
	ctime int64
	refs  map[string]string
}

// ref returns a set of at most one ref.
func (j *Journal) ref(dir Folder, name string) map[string]string {
	if loose, _ := Refs(only{dir, name}); len(loose) > 0 {
		return loose
	}
	st := j.Roots.Stat(dir.Path + "/packed-refs")
	if st == nil {
		return nil
	}
	if j.packed.stamp != StampOf(st) || j.packed.ctime != st.Ctim.Nano() {
		j.packed = packedRefs{StampOf(st), st.Ctim.Nano(), Packed(dir)}
	}
	return map[string]string{name: j.packed.refs[name]}
}

// compareRefs records what replacing or removing a file in the git folder dir
// does to its refs. Git moves them between files, so the files alone would not
// let an undo find them again.
func (a *attempt) compareRefs(dir, file string) {
	folder, name := Folder{a.j.Roots, dir}, file[len(dir)+1:]
	read := func() map[string]string { return a.j.ref(folder, name) }
	switch {
	case name == "packed-refs", name == "reftable/tables.list":
		read = func() map[string]string {
			refs, _ := Refs(folder)
			return refs
		}
	case strings.HasPrefix(name, "reftable"):
		return
	}
	before := read()
	a.made = append(a.made, func() {
		for _, c := range RefChanges(dir, before, read()) {
			if !a.complete {
				a.logEntry(a.add(c))
			}
		}
	})
}
