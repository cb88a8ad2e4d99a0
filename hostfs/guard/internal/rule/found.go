package rule

import "realm/spec/change"

// This file serves a session without the gate, which learns of a change only
// once it is made, and has mounts in place of refusals.

// Found judges what is at path as if a command were making it now.
func Found(w World, path string, kind Kind) *Refusal {
	r := roleOf(w, path, kind)
	switch {
	case !writable(w, path), r.class == otherWorktree, w.Hidden(path, kind) != "":
		return nil
	case r.class == protected && kind == Folder && hasException(w, path):
		return nil
	case r.class == protected:
		for dir, _ := Split(path); roleOf(w, dir, Folder).class == protected && !hasException(w, dir); dir, _ = Split(dir) {
			path = dir
		}
		return &Refusal{Path: path, Reason: "is one that the host runs or obeys", Rule: r.rule, Key: r.key}
	}
	// Seen from before, the file is still on its way to its name.
	c := &Change{Op: change.Rename, From: path, Path: path}
	d := &decision{c: c, before: without{w, path}, after: w}
	d.arrivesAs(path, kind, r)
	if kind == Link {
		d.standsInTheWay(path, kind, w.Tree(path))
	}
	return d.Refusal
}

// without is a world that lacks one file.
type without struct {
	World
	path string
}

func (w without) lacking() after { return after{w.World, &Change{Op: change.Remove, Path: w.path}} }

func (w without) Kind(path string) Kind                         { return w.lacking().Kind(path) }
func (w without) Read(path string, limit int64) ([]byte, error) { return w.lacking().Read(path, limit) }
func (w without) Readlink(path string) (string, bool)           { return w.lacking().Readlink(path) }

// hasException reports whether a protected folder has to stay writable for the
// sake of something in it, so that the rest needs a mask each.
func hasException(w World, dir string) bool {
	t := w.Tree(dir)
	if t.Rules.HasProtectAllow() && t.Rules.UnprotectsWithin(t.Name(dir)) {
		return true
	} else if !t.Rules.HasProtectAllow() && !t.Rules.UnprotectsWithin(t.Name(dir)) {
		return false
	}
	entries, _ := w.List(dir)
	for _, e := range entries {
		if path := dir + "/" + e.Name; roleOf(w, path, e.Kind).class != protected || e.Kind == Folder && hasException(w, path) {
			return true
		}
	}
	return false
}

// Parts returns what decides which programs git runs for the git folder or
// pointer at source, each with its rule. Some may not exist.
func Parts(w World, source string) map[string]string {
	paths := []string{source}
	if w.Kind(source) == Folder {
		paths = []string{source + "/hooks", source + "/config", source + "/config.worktree", source + "/commondir"}
		worktrees, _ := w.List(source + "/worktrees")
		for _, e := range worktrees {
			paths = append(paths, source+"/worktrees/"+e.Name+"/gitdir")
		}
	}
	parts := map[string]string{}
	for _, path := range paths {
		if r := roleOf(w, path, w.Kind(path)); r.class != ordinary && r.class != instructions {
			parts[path] = r.rule
		}
	}
	return parts
}

// Protection returns what limits changes to path, for a person to read, or nil.
// partly says that it depends on the change.
func Protection(w World, path string, kind Kind) (_ *Refusal, partly bool) {
	r := roleOf(w, path, kind)
	found := &Refusal{Path: path, Rule: r.rule, Key: r.key, Reason: "it is protected, because the host runs or obeys it"}
	switch _, name := Split(path); {
	case r.class == ordinary && name == ".git" && writable(w, path):
		found.Rule, found.Reason = RuleGit, "it is a git folder, whose hooks and config are guarded"
	case r.class == ordinary:
		return nil, false
	case r.class == config:
		found.Reason = "git's config may change only in settings that are plain data"
	case r.class == todo:
		found.Reason = "it may not gain a line that has git run a command"
	case r.class == instructions:
		found.Reason = "an agent on the host reads it, so it may not link to or import a credential or a path outside"
	case r.byContent() && !(&decision{before: w}).isOwn(path):
		found.Reason = "it may lead git only to a git folder that Realm guards"
	default:
		return found, false
	}
	return found, true
}
