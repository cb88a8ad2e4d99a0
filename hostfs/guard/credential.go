package guard

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"realm/hostfs/watch"
	"realm/spec"
)

// The rules that are not patterns.
const (
	ruleClosed     = "a folder that cannot be searched for credentials"
	ruleUnreadable = "a file that cannot be checked for a secret"
	ruleMoved      = "a credential that was moved here"
	ruleSocket     = "a socket of the host's"
)

// mark is a mask's reason, and the file that it was put on.
type mark struct {
	rule string
	id   identity
}

type credentials struct {
	// hidden paths stay so for the session, whoever replaces them.
	hidden map[string]mark
	// secrets are the files that have been hidden, under whatever name they turn up.
	secrets map[identity]string
	// readable holds the files that a rule matches but that commands may read,
	// for as long as they do not change outside a call.
	readable map[identity]stamp
	// aliases are the files that a link with a credential's name leads to.
	aliases map[string]string
	// oddNames are the paths to judge that a scan would not pick by their name.
	oddNames map[string]bool
	// moved is what movedFile holds.
	moved map[string]bool
	// unannounced are the workload's own credentials that it has not been told of.
	unannounced map[string]string
	// shut are the folders that the workload has closed.
	shut map[string]file
	// linked are the inodes whose other names are still to be found.
	linked                    map[uint64]bool
	newSecrets, excludesStale bool
}

func newCredentials() credentials {
	return credentials{
		hidden: map[string]mark{}, secrets: map[identity]string{}, readable: map[identity]stamp{}, aliases: map[string]string{},
		oddNames: map[string]bool{}, moved: map[string]bool{}, unannounced: map[string]string{}, shut: map[string]file{}, linked: map[uint64]bool{},
	}
}

// credential applies the rules by name and content.
func (g *Guard) credential(path string, f file) spec.Verdict {
	unreadable := false
	head := func() []byte {
		if !f.isRegular() {
			return nil
		}
		text, err := g.head(path)
		unreadable = err != nil && !watch.Gone(err)
		return text
	}
	name := g.ruleName(path)
	v := g.rules.Credential(name, f.isDir(), head)
	if v.Rule == "" && !spec.Within(path, g.options.Root) {
		v = g.rules.Credential(path[1:], f.isDir(), head)
	}
	switch {
	case v.Rule == "" && unreadable:
		// Its owner could make it readable from inside.
		return spec.Verdict{Denied: true, Rule: ruleUnreadable}
	case v.Rule == "" && g.aliases[path] != "":
		return spec.Verdict{Denied: true, Rule: g.aliases[path]}
	}
	return v
}

func (g *Guard) judgeCredential(path string, f file, how manner) {
	if known, ok := g.hidden[path]; ok {
		g.hide(path, f, known.rule)
		return
	}
	if f.kind == fs.ModeSocket {
		g.judgeSocket(path, f)
		return
	}
	v := g.credential(path, f)
	waived := v.Installed(g.ruleName(path))
	if rule, ok := g.secret(f); ok {
		if waived || !v.Denied && v.Rule != "" {
			g.remember(path)
		}
		g.hide(path, f, rule)
		return
	}
	if !v.Denied || waived {
		return
	}
	switch before, known := g.readable[f.id]; {
	case f.isLink():
		g.judgeAlias(path, v.Rule, how)
	case g.withinHidden(path):
		g.noteSecret(f, v.Rule)
	case known && (before == f.stamp || f.isDir()):
	case g.byWorkload(path):
		g.readable[f.id] = f.stamp
		if !known {
			g.unannounced[path] = v.Rule
		}
	case how == patiently && g.gitIsBusy(path):
		g.postponed[path] = true
	case g.exempt(path, f):
		g.readable[f.id] = f.stamp
	default:
		g.hide(path, f, v.Rule)
	}
}

// secret reports whether f has been hidden under some name. Without a birth
// time, only a second link shows that the inode is still the same file.
func (g *Guard) secret(f file) (rule string, ok bool) {
	rule, ok = g.secrets[f.id]
	return rule, ok && (f.id.born != 0 || f.links > 1 && !f.isDir())
}

// exempt reports whether git would print a file anyway. A folder is exempt if
// it holds such a file, or one that the policy allows; the rest of what it
// holds is then hidden file by file.
func (g *Guard) exempt(path string, f file) bool {
	if !f.isDir() {
		return f.isRegular() && g.isStaged(path)
	}
	entries, _ := g.list(path)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		child := path + "/" + e.Name()
		f, err := g.stat(child)
		return err == nil && (!g.credential(child, f).Denied || g.exempt(child, f))
	})
}

// judgeAlias treats what a link such as .env leads to as having its name.
func (g *Guard) judgeAlias(link, rule string, how manner) {
	target := destination(filepath.Dir(link), filepath.Base(link))
	if f, err := g.stat(target); err == nil && f.isRegular() && !g.byWorkload(link) {
		g.aliases[target], g.oddNames[target] = "the target of a link that matches "+rule, true
		g.judgeCredential(target, f, how)
	}
}

func (g *Guard) withinHidden(path string) bool {
	for dir := range g.ancestors(filepath.Dir(path)) {
		if _, ok := g.hidden[dir]; ok {
			return true
		}
	}
	return false
}

// hide asks for the mask even if it has before: the host may have dropped it
// by replacing the file, and a second one changes nothing.
func (g *Guard) hide(path string, f file, rule string) {
	if _, known := g.hidden[path]; !known {
		g.excludesStale = true
	}
	g.hidden[path] = mark{rule, f.id}
	delete(g.readable, f.id)
	g.noteSecret(f, rule)
	// A mask goes along when a parent is renamed, but the next session would
	// not find .aws/credentials under another name.
	head := func() []byte { text, _ := g.head(path); return text }
	if !g.rules.Credential(filepath.Base(path), f.isDir(), head).Denied {
		g.pinParents(path)
		g.oddNames[path] = true
	}
	g.mask(spec.MaskHide, path)
	if f.isLink() {
		g.judgeAlias(path, rule, strictly)
	}
}

func (g *Guard) noteSecret(f file, rule string) {
	if _, known := g.secrets[f.id]; known || f.isLink() {
		return
	}
	g.secrets[f.id], g.newSecrets = rule, true
	if f.isRegular() && f.links > 1 {
		g.linked[f.id.ino] = true
	}
}

// hideOtherNames finds the hard links to new credentials, which takes a second
// scan. Links made later are seen as they appear.
func (g *Guard) hideOtherNames() {
	if !g.newSecrets {
		return
	}
	wanted := map[uint64]bool{}
	for id := range g.secrets {
		wanted[id.ino] = true
	}
	g.wanted.Store(&wanted)
	if g.newSecrets = false; len(g.linked) == 0 {
		return
	}
	for _, path := range g.find(func(e watch.Entry) bool { return g.linked[e.Ino] }) {
		if f, err := g.stat(path); !g.failed(path, err) && !g.withinHidden(path) {
			if rule, ok := g.secret(f); ok {
				g.hide(path, f, rule)
			}
		}
	}
	clear(g.linked)
}

// find scans every tree.
func (g *Guard) find(want func(watch.Entry) bool) (paths []string) {
	found := make(chan string)
	go func() {
		defer close(found)
		for _, t := range g.trees {
			watch.Walker{Skip: t.skip, Visit: func(f *watch.Folder) {
				for _, e := range f.Entries {
					if want(e) {
						found <- t.path(watch.Join(f.Path, e.Name))
					}
				}
			}}.Walk(t.fd, ".")
		}
	}()
	for path := range found {
		paths = append(paths, path)
	}
	return paths
}

// announceOwn waits for the end of the call, when it is known which of the new
// files git put there.
func (g *Guard) announceOwn() {
	for _, path := range slices.Sorted(maps.Keys(g.unannounced)) {
		if f, err := g.stat(path); err == nil && f.isRegular() && !g.isStaged(path) {
			g.notify(KindCredential, "it will be hidden once it changes outside a call, and in later sessions",
				"%q matches a credential rule (%s), but a call made it, so it stays readable", g.shown(path), g.unannounced[path])
		}
	}
	clear(g.unannounced)
}
