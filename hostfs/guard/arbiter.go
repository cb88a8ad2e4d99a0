package guard

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/guard/internal/rule"
	"realm/spec/change"
)

// This file answers the write gate. It runs on the gate's threads, while a
// command waits, and never takes the guard's own lock.

const refused = "the change was refused"

// Rule implements change.Arbiter.
func (g *Guard) Rule(c *change.Change) change.Ruling {
	_, name := rule.Split(c.At.Path)
	_, fromName := rule.Split(c.From.Path)
	switch {
	case c.At.Path == "":
		return change.Ruling{Errno: g.mayChangeNameless(c.Op, c.At.Stat)}
	case c.Op == change.Link && c.From.Path == "" && g.mayChangeNameless(c.Op, c.From.Stat) != 0:
		return change.Ruling{Errno: unix.EPERM}
	case c.Op != change.Remove && (hostfs.IsTemp(name) || hostfs.IsTemp(fromName)):
		// A file tool is writing this temporary file, and has judged its content. A command that
		// could change it would get unjudged content renamed into place.
		return change.Ruling{Errno: unix.EACCES}
	}
	if r := g.storesStandIn(c); r != nil {
		g.refuse(c.Actor.Call, r, refused)
		return change.Ruling{Errno: unix.EACCES}
	}
	asked := rule.Change{Op: c.Op, Path: c.At.Path, From: c.From.Path, Target: c.Target}
	if st := c.At.Stat; st != nil {
		if asked.Kind = kindOf(st.Mode); c.Op == change.Chmod && c.Mode != 0 && c.Mode == st.Mode&0o7777 {
			asked.Op = change.Touch
		}
	}
	v, replaced := rule.Decide(g.world, asked), false
	if v.Alone && !c.Alone {
		return change.Ruling{Alone: true}
	}
	if v, replaced = g.sealed(g.world, asked, v); v.Refusal != nil {
		g.refuse(c.Actor.Call, v.Refusal, refused)
		return change.Ruling{Errno: unix.EACCES}
	} else if replaced && c.Op == change.Link {
		// The gate's descriptor is still of the file that was replaced, and it would link that
		// one. An empty First has it resolve the path and ask again.
		return change.Ruling{First: func() {}}
	}
	if ruling, shared := g.unshare(c, asked.Op, v); shared {
		return ruling
	}
	if err := g.tellOwnership(c, v); errors.Is(err, unix.EXDEV) {
		// The link is refused as one across file systems would be, so git copies the object
		// instead.
		return change.Ruling{Errno: unix.EXDEV}
	} else if err != nil {
		g.refuse(c.Actor.Call, &rule.Refusal{Path: c.At.Path, Reason: "cannot be changed: " + err.Error(), Rule: ".git/objects"}, refused)
		return change.Ruling{Errno: unix.EACCES}
	}
	if name == "index.lock" {
		g.calls.noteIndexLock(c.Actor.Call, c.At.Path)
	}
	return g.allow(c, asked, v)
}

// maxSealings bounds the rounds in which vetted files name further ones.
const maxSealings = 8

// sealed is for a verdict that rests on the content of files. A command that has one
// open could change it after the check, so each is sealed, and the change is judged
// again. sealed also reports whether any file had to be replaced by a copy.
func (g *Guard) sealed(w rule.World, asked rule.Change, v rule.Verdict) (_ rule.Verdict, replaced bool) {
	done := map[string]bool{}
	for range maxSealings {
		fresh := false
		for _, path := range v.Vetted {
			if path = asked.Origin(path); done[path] {
				continue
			}
			copied, err := g.seal(path, asked.Op == change.Link && path == asked.From)
			if err != nil {
				return rule.Verdict{Refusal: &rule.Refusal{Path: path, Reason: "cannot be copied out of a command's reach: " + err.Error(), Rule: "a checked file"}}, replaced
			}
			done[path], fresh, replaced = true, true, replaced || copied
		}
		if !fresh {
			return v, replaced
		}
		v = rule.Decide(w, asked)
	}
	return rule.Verdict{Refusal: &rule.Refusal{Path: asked.Path, Reason: "keeps changing while it is checked", Rule: "a checked file"}}, replaced
}

// tellOwnership keeps the record of which commits are the user's.
func (g *Guard) tellOwnership(c *change.Change, v rule.Verdict) error {
	for _, dir := range v.Repositories {
		if err := g.ownership.Disown(dir); err != nil {
			return err
		}
	}
	told := ""
	for _, path := range []string{c.At.Path, c.From.Path} {
		for ; path != ""; path, _ = rule.Split(path) {
			if path != told && slices.ContainsFunc(g.claims.on(path), func(claim rule.Claim) bool { return claim.Kind == rule.Stores }) {
				if err := g.ownership.Touch(path, folder{g, path}, folder{g, path}, c); err != nil {
					return err
				}
				told = path
			}
		}
	}
	return nil
}

// allow returns the ruling for a change that may go ahead. Its Done updates what the
// guard knows: which credential-like files a command made, which claims to read again,
// and which files have hard links. An ordinary file needs none of that.
func (g *Guard) allow(c *change.Change, asked rule.Change, v rule.Verdict) (ruling change.Ruling) {
	path, call := c.At.Path, c.Actor.Call
	made := slices.DeleteFunc(v.Notable, func(path string) bool { return !g.worthNoting(path) })
	closes := (c.Op == change.Mkdir || c.Op == change.Chmod && asked.Kind == rule.Folder) && c.Mode&0o500 != 0o500
	if closes || c.Op == change.Mknod && c.Mode&unix.S_IFMT == unix.S_IFSOCK || asked.Kind == rule.Absent && g.isOwnName(path) {
		made = append(made, path)
	}
	sources := v.Sources
	if c.Op != change.Write && c.Op < change.Chmod {
		sources = slices.Concat(sources, g.claims.affected(path, false), g.claims.affected(c.From.Path, false))
	}
	var staged *staging
	if v.Stage {
		staged = g.stage(call, asked, v)
		ruling.Stage = &staged.Stage
	} else if v.Restoring {
		g.lend(call, path)
	}
	linked := g.links.before(c, len(v.Vetted) > 0)
	if len(made)+len(sources) == 0 && staged == nil && linked == nil {
		return ruling
	}
	opened := c.Op == change.Create || c.Op == change.Write
	g.credentials.expect(made, 1)
	ruling.Done = func(succeeded bool) {
		if succeeded {
			for _, path := range made {
				g.noteMade(path, call, opened)
			}
			if staged != nil {
				staged.opened()
			} else {
				g.derive(sources)
			}
			if linked != nil {
				linked()
			}
		}
		// A refresh that met these paths meanwhile has put them off, so wake it.
		if g.credentials.expect(made, -1); len(made) > 0 {
			select {
			case g.wake <- struct{}{}:
			default:
			}
		}
		if succeeded && staged != nil {
			staged.sources = sources
		}
	}
	return ruling
}

// isOwnName reports whether it matters that a command, and not the host, makes path.
func (g *Guard) isOwnName(path string) bool {
	dir, name := rule.Split(path)
	return name == ".git" && dir == g.options.Root || g.credentials.isOdd(path)
}
