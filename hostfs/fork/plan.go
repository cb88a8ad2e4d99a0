package fork

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/spec"
)

// Request says what to accept, and how.
type Request struct {
	Selection
	// Hunks, unless nil, keeps to the hunks with these ids.
	Hunks []string
	// Markers writes a conflict in lines into its file, and leaves any other for later.
	// Theirs resolves each conflict with the fork's version.
	Markers, Theirs bool
	// Commits also brings the fork's commits.
	Commits bool
}

// Plan is what an accept would do.
type Plan struct {
	// Changes are those to the workspace.
	Changes []Change
	// Conflicts stop an accept, unless it has Markers.
	Conflicts []Note
	// LeftOut is work that stays behind in the fork.
	LeftOut  []Note
	Branches []*Branch

	// edits has what becomes of each key in the workspace.
	edits   map[string]*edit
	markers bool
	// conflicting has the changes that Conflicts keep out of edits.
	conflicting []*change
}

// edit takes one path in the workspace from ours to result, which may be the same.
type edit struct {
	path         string
	isFolder     bool
	ours, result file
	// accepts holds the fork's changes that count as accepted once it is made.
	accepts  []*change
	conflict string
	// source is the edit that deletes the file which this one renames. It is made or dropped with it.
	source *edit
	// made is set by Apply.
	made bool
}

func (e *edit) changes() bool { return !e.ours.same(e.result.version) }
func (e *edit) removes() bool { return e != nil && e.ours.exists() && !e.result.exists() }

// Plan compares the fork with the workspace, and changes neither.
func (f *Fork) Plan(ctx context.Context, r Request) (*Plan, error) {
	compare, whole := f.comparePaired, len(r.Paths) == 0 && r.Hunks == nil
	if whole {
		// With no half to look for, mergeAll pairs the few renames that need it.
		compare = f.compare
	}
	found, err := compare(ctx, r.Selection)
	if err != nil {
		return nil, err
	}
	if whole {
		notes, err := f.uncommitted(ctx, found.checkouts)
		if found.stuck = append(found.stuck, notes...); err != nil {
			return nil, err
		}
	}
	changes := found.changes
	if r.Hunks != nil {
		if changes, err = f.pick(changes, r.Hunks); err != nil {
			return nil, err
		}
	}
	p := &Plan{LeftOut: found.stuck, edits: map[string]*edit{}, markers: r.Markers}
	for _, c := range changes {
		ours, err := f.ours(c.path, c.isFolder)
		if err != nil {
			return nil, err
		}
		p.edits[c.key()] = &edit{path: c.path, isFolder: c.isFolder, ours: ours, accepts: []*change{c}}
	}
	if err := f.mergeAll(ctx, p, changes); err != nil {
		return nil, err
	}
	named := setOf(r.Paths)
	for _, e := range p.sorted() {
		if e.conflict != "" && r.Theirs {
			e.result, e.conflict = e.accepts[0].theirs, ""
		}
		if !e.changes() {
			continue
		}
		refusal := f.judge(e)
		if refusal == nil && e.source != nil {
			refusal = f.judge(e.source)
		}
		switch code := spec.CodeOf(refusal); {
		case refusal == nil:
		case named[e.path] || code != spec.ProtectedPathDenied && code != spec.CredentialPathDenied && code != spec.LimitExceeded:
			return nil, refusal
		default:
			p.LeftOut = append(p.LeftOut, Note{e.path, reason(refusal)})
			p.drop(e)
		}
	}
	if err := f.fit(p); err != nil {
		return nil, err
	}
	for _, e := range p.sorted() {
		if e.conflict != "" {
			p.Conflicts = append(p.Conflicts, Note{e.path, e.conflict})
		}
		if e.conflict != "" && (e.conflict != conflictInLines || !r.Markers) {
			p.conflicting = append(p.conflicting, e.accepts...)
			p.drop(e)
		}
	}
	if p.Refusal() == nil {
		if err := f.keepSources(ctx, p, changes); err != nil {
			return nil, err
		}
	}
	// What a conflict keeps may keep its folder too.
	if err := f.fit(p); err != nil {
		return nil, err
	}
	p.Changes = describeEdits(p.sorted(), (*edit).changes)
	if r.Commits {
		err = f.planBranches(ctx, p, r.FromStart)
	}
	return p, err
}

func describeEdits(edits []*edit, counts func(*edit) bool) []Change {
	var changes []*change
	for _, e := range edits {
		if counts(e) {
			changes = append(changes, &change{path: e.path, isFolder: e.isFolder, base: e.ours, theirs: e.result})
		}
	}
	return describe(changes)
}

func (p *Plan) sorted() []*edit { return inKeyOrder(p.edits) }

func inKeyOrder[T any](byKey map[string]T) (values []T) {
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		values = append(values, byKey[key])
	}
	return values
}

func (p *Plan) drop(e *edit) {
	if delete(p.edits, key(e.path, e.isFolder)); e.source != nil {
		delete(p.edits, e.source.path)
	}
}

// judge asks the path rules about what an edit takes away, and about what it brings.
func (f *Fork) judge(e *edit) error {
	rules := f.origin.Rules
	if e.ours.exists() {
		place, err := f.origin.Workspace.At(e.path)
		if err != nil {
			return err
		}
		defer place.Close()
		if err := rules.MayWrite(place.Object()); err != nil {
			return err
		}
	}
	if !e.result.exists() || e.isFolder && e.ours.exists() {
		return nil
	} else if e.isFolder {
		return rules.MayMake(e.path, "")
	}
	head, err := f.head(e.result)
	if err != nil {
		return err
	} else if e.result.isLink() {
		return rules.MayMake(e.path, string(head))
	}
	return rules.MayWrite(hostfs.Object{Path: e.path, Head: func() []byte { return head }})
}

// head returns as much of a file as the rules look at. It is never nil.
func (f *Fork) head(x file) ([]byte, error) {
	data, ok, err := f.read(x)
	if !ok && err == nil && x.in != nil {
		e := &entry{path: x.path, stat: unix.Stat_t{Size: x.Size}}
		data = object(x.in.Pin(), e).Head()
	}
	return append([]byte{}, data[:min(len(data), spec.HeadBytes)]...), err
}

// fit keeps the folders that will not be empty, and finds what is in an edit's way.
func (f *Fork) fit(p *Plan) error {
	edits, filled, holdsFiles := p.sorted(), pathSet{}, pathSet{}
	for _, e := range edits {
		if e.result.exists() {
			if filled.addWithFolders(filepath.Dir(e.path)); !e.isFolder {
				holdsFiles.addWithFolders(filepath.Dir(e.path))
			}
		}
	}
	for _, e := range slices.Backward(edits) {
		if e.isFolder && e.removes() {
			stays := func(name string) bool {
				path := e.path + "/" + name
				return !p.edits[path].removes() && !p.edits[path+"/"].removes()
			}
			if filled[e.path] || slices.ContainsFunc(f.origin.checkouts().folder(e.path).List("."), stays) {
				p.drop(e)
			}
		}
	}
	kinds := map[string]version{}
	for _, e := range edits {
		if !e.result.exists() || e.ours.exists() || p.edits[key(e.path, e.isFolder)] == nil {
			continue
		}
		for path := range upwards(e.path) {
			there, known := kinds[path]
			if !known {
				x, err := look(f.origin.Workspace, path)
				if err != nil {
					return err
				}
				there, kinds[path] = x.version, x.version
			}
			if wantsFolder := e.isFolder || path != e.path; there.exists() && there.isFolder() != wantsFolder && !p.edits[key(path, there.isFolder())].removes() {
				// Git knows no empty folders, and so no conflict over one.
				if e.conflict = conflictInTheWay; e.isFolder && !holdsFiles[e.path] {
					p.drop(e)
				}
			}
		}
	}
	return nil
}
