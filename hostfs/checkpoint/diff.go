package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/journal"
	"realm/spec"
)

// beginning is the name of the state before all that is on record.
const beginning = "0"

// DiffRequest asks how two states differ.
type DiffRequest struct {
	// From defaults to the start of the last session that changed something,
	// and To to the workspace as it is.
	From, To string
	// Step asks instead for the changes of one step or turn, and Call for those of a call's steps.
	Step  int
	Call  string
	Paths []string
	// Judge keeps out what has become a credential since it was stored.
	Judge hostfs.Judge
	// Patch gets one Write for each file. If it is nil, lines are only counted.
	Patch    io.Writer
	Progress Progress
}

// FileDiff is a change, with its size in lines.
type FileDiff struct {
	Change
	Insertions, Deletions int
	Binary                bool
}

// Diff is how two states differ outside git folders.
type Diff struct {
	// To is 0 for the workspace as it is.
	From, To int
	// Earlier counts the steps of earlier sessions that a default From leaves out.
	Earlier int
	Counts
	Files   []FileDiff
	LeftOut []Note
}

// differ works out one diff.
type differ struct {
	*contents
	Diff
	ctx     context.Context
	request DiffRequest
	said    map[string]bool
}

// Diff compares two states, and writes a patch that git apply accepts.
func (h *History) Diff(ctx context.Context, r DiffRequest) (*Diff, error) {
	defer h.lock()()
	if err := h.accountForCalls(ctx, r.Progress); err != nil {
		return nil, err
	}
	d := &differ{contents: &contents{History: h, records: h.all()}, ctx: ctx, request: r, said: map[string]bool{}}
	if len(d.records) == 0 {
		return nil, errNoHistory()
	}
	var err error
	if r.Step != 0 || r.Call != "" {
		err = d.ofSteps()
	} else {
		err = d.between()
	}
	if err != nil {
		return nil, classified(err, spec.CheckpointFailed)
	}
	return &d.Diff, nil
}

func (d *differ) ofSteps() error {
	steps := slices.DeleteFunc(slices.Clone(d.records), func(r Record) bool { return !r.byCall() || r.CallID != d.request.Call })
	if d.request.Step != 0 {
		at, err := findStep(d.records, d.request.Step)
		if err != nil {
			return err
		}
		steps = stepsOf(d.records, at)
	}
	if len(steps) == 0 {
		d.From, d.To = d.request.Step, d.request.Step
		return nil
	}
	at, _ := slices.BinarySearchFunc(d.records, steps[0], byID)
	if d.To = steps[len(steps)-1].ID; at > 0 {
		d.From = d.records[at-1].ID
	}
	d.records = d.records[at:]
	return d.across(steps, false, false)
}

func (d *differ) between() (err error) {
	records, r := d.records, d.request
	// from is -1 for the state before the first record.
	from, to := sessionStart(records), len(records)-1
	if r.From == "" {
		for _, earlier := range records[:max(0, from)] {
			if earlier.Cause == ByCall && earlier.Counts != (Counts{}) || earlier.step != nil && !earlier.Idle {
				d.Earlier += max(1, earlier.Folded)
			}
		}
	} else if from = -1; r.From != beginning {
		if from, err = find(records, r.From); err != nil {
			return err
		}
	}
	if from < 0 && !records[0].byCall() {
		from = 0
	}
	if r.To != "" {
		if to, err = find(records, r.To); err != nil {
			return err
		}
		d.To = records[to].ID
	}
	if from >= 0 {
		if d.From = records[from].ID; records[from].Gap {
			d.LeftOut = append(d.LeftOut, Note{self, "some of the steps since were dropped for room"})
		}
		if records[from].hasTree() && (r.To == "" || records[to].hasTree()) {
			return d.ofSnapshots(&records[from], records[to].Tree)
		}
	}
	d.records = records[min(from, to)+1:]
	return d.across(records[min(from, to)+1:max(from, to)+1], r.To == "", from > to)
}

func (d *differ) ofSnapshots(from *Record, to Hash) (err error) {
	f, onDisk := d.forest(), d.request.To == ""
	if onDisk {
		if to, err = d.present(d.ctx, f, from, d.request.Progress); err != nil {
			return err
		}
	}
	found, err := f.compare(from.Tree, to)
	for _, differs := range found {
		var a, b item
		switch path, was, is := differs.Path, differs.Old.Kind, differs.New.Kind; {
		case err != nil, !d.shows(path):
		case is.LeftOut() && (is != Special || was == Absent):
			d.leaveOut(path, is.String())
		case was.LeftOut():
			d.leaveOut(path, was.String())
		default:
			if a.Version, err = f.version(differs.Old); err == nil {
				b.Version, err = f.version(differs.New)
			}
			if onDisk && is == File {
				b = d.onDisk(path)
			}
			if err == nil {
				err = d.describe(path, a, b)
			}
		}
	}
	return err
}

// across compares each path's first version in records with its last, or with what it holds now.
func (d *differ) across(records []Record, toPresent, backwards bool) error {
	changes, err := d.changesOfAll(records)
	if err != nil {
		return err
	}
	paths := byPath(changes)
	ignored, classify := d.ignoresBefore(paths), d.roots.Classifier()
	for _, list := range paths {
		first, last := list[0], list[len(list)-1]
		path, a, b := first.Path, item{Version: first.Old}, item{Version: last.New}
		if !d.shows(path) {
			continue
		}
		// What git ignores is left out, unless the user has named an ignored path.
		if !slices.ContainsFunc(d.request.Paths, func(asked string) bool { return asked != "" && isIgnoredAt(ignored, classify, asked) }) {
			top, why := ignored.topLeftOut(path, a.Kind == Dir || b.Kind == Dir)
			if why != Absent {
				d.leaveOut(top, why.String())
				continue
			} else if first.Has(journal.InCache) && !ignored.tracks(path) {
				d.leaveOut(classify.CacheTop(path), "a cache")
				continue
			}
		}
		if toPresent {
			b = d.onDisk(path)
		}
		if backwards {
			a, b = b, a
		}
		if err := d.describe(path, a, b); err != nil {
			return err
		}
	}
	return nil
}

func isIgnoredAt(rules *filter, classify *journal.Classifier, path string) bool {
	_, asFile := rules.topLeftOut(path, false)
	_, asFolder := rules.topLeftOut(path, true)
	return asFile != Absent || asFolder != Absent || classify.Cache(path+"/"+self)
}

// ignoresBefore returns git's ignore rules as they were before the changes, so
// that a command cannot hide its work by editing them.
func (d *differ) ignoresBefore(paths [][]*journal.Change) *filter {
	return newFilter(d.Policy, func(path string) []byte {
		i, changed := slices.BinarySearchFunc(paths, path, func(list []*journal.Change, path string) int { return cmp.Compare(list[0].Path, path) })
		if _, name := split(path); !changed || name != ".gitignore" && name != "exclude" {
			return d.readFile(path)
		}
		it, _ := d.find(paths[i][0].Old, path)
		data, _ := d.read(&it, maxReadBytes)
		return data
	})
}

func (d *differ) onDisk(path string) item {
	return (&view{d.contents, map[string]*slot{}}).at(path).disk
}

// GitFolder is the reason given for leaving one out.
const GitFolder = "a git folder, which a patch cannot hold"

func (d *differ) leaveOut(path, why string) {
	if !d.said[path] {
		d.said[path], d.LeftOut = true, append(d.LeftOut, Note{path, why})
	}
}

// shows is false for a path that was not asked for, or lies in a git folder.
func (d *differ) shows(path string) bool {
	if !selected(path, d.request.Paths) {
		return false
	}
	if !inDotGit(path) {
		return true
	}
	for inDotGit(parent(path)) && (path[0] != '/' || d.roots.Git != nil && path != d.roots.Git.Root()) {
		path = parent(path)
	}
	d.leaveOut(path, GitFolder)
	return false
}

// describe adds one path to the diff, unless it is unchanged.
func (d *differ) describe(path string, a, b item) error {
	if err := d.ctx.Err(); err != nil || a.Mode == b.Mode && d.same(a, b) {
		return err
	}
	for _, it := range []*item{&a, &b} {
		found := d.readable(it)
		if !found {
			*it, found = d.find(it.Version, path)
		}
		judge := d.request.Judge
		switch {
		case d.isSecret(path, it), judge != nil && it.Kind.Held() && judge.MayRead(d.object(path, it)) != nil:
			d.leaveOut(path, Credential.String())
		case it.Kind == Special && (a.Kind == Absent || b.Kind == Absent):
			d.leaveOut(path, Special.String())
		case !found && it.Lost != Absent:
			d.leaveOut(path, it.Lost.String())
		case !found:
			d.leaveOut(path, "no copy of this version is kept")
		case it.Size > maxReadBytes:
			d.leaveOut(path, fmt.Sprintf("over %d MiB, too large for a patch", maxReadBytes>>20))
		default:
			continue
		}
		return nil
	}
	return d.writePatch(path, &a, &b)
}
