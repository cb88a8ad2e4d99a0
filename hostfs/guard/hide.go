package guard

import (
	"bytes"
	"os"
	"slices"

	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/watch"
	"realm/spec"
)

// This file turns what a refresh finds into masks. Its callers hold mu.

// judgeCredential returns the inodes of new secrets that have other names.
func (g *Guard) judgeCredential(path string, f file, when urgency) (linked []uint64) {
	cs := &g.credentials
	switch {
	case !f.isSocket() && !g.mayHide(path, f.kind()) && !cs.mayBeSecret(f.id.ino) && g.treeOf(path) != nil && path != g.treeOf(path).source:
		return nil
	case cs.isExpected(path):
		// A command is making this file, and the gate has yet to say so. Judged now, it would
		// pass for the user's and be hidden. The gate wakes the guard when it is done.
		g.postponed[path] = true
		return nil
	case f.isSocket():
		g.judgeSocket(path, f)
		return nil
	}
	found, known := g.secrecy(path, f), cs.known(path, f) != ""
	switch dir, _ := rule.Split(path); {
	case found == "":
		return nil
	case f.isLink() && !known:
		return g.judgeAlias(path, found, when)
	case !known && when == afterGit && g.gitIsBusy(path), cs.isExpected(path):
		g.postponed[path] = true
		return nil
	case g.maskOver(dir) == "":
		// A known credential has been moved to where no rule hides it. The next session would go
		// by its name and show it, so the path is stored.
		if v := g.byRule(path, f); known && v.Rule != "" && g.isCredential(path, f) == "" {
			g.rememberMoved(path)
		}
		g.hide(path, f, found)
	}
	if f.isLink() {
		return g.judgeAlias(path, found, now)
	} else if fresh := cs.noteSecret(f, found); fresh && f.isRegular() && f.links > 1 {
		return []uint64{f.id.ino}
	}
	return nil
}

// judgeAlias treats what a link such as .env leads to as having its name.
func (g *Guard) judgeAlias(link, found string, when urgency) []uint64 {
	dir, name := rule.Split(link)
	target := rule.Follow(g.world, dir, name).End
	if g.treeOf(target) == nil {
		return nil
	}
	g.credentials.mu.Lock()
	g.credentials.aliases[target] = aliasRule + found
	g.credentials.mu.Unlock()
	if f, err := g.stat(target); err == nil && f.isRegular() {
		return g.judgeCredential(target, f, when)
	}
	return nil
}

// hide asks for a mask even if the path has had one. When the host replaces a file, the
// kernel drops the mount on it; and where the mask still stands, a second one changes
// nothing.
func (g *Guard) hide(path string, f file, found string) {
	_, name := rule.Split(path)
	head := func() []byte { text, _ := g.head(path); return text }
	m := mark{rule: found, id: f.id, odd: !g.trees()[0].Rules.Credential(name, f.isDir(), head).Denied, standIn: g.standIn(path, f, found)}
	g.credentials.mu.Lock()
	if m.standIn != nil && !g.credentials.admitStandIn(path, m.standIn) {
		m.standIn = nil
	}
	_, known := g.credentials.hidden[path]
	g.credentials.hidden[path] = m
	delete(g.credentials.made, f.id)
	g.credentials.mu.Unlock()
	// If a command renamed .aws, the mask on .aws/credentials would go along, but the next
	// session would not know the file under its new path. So the folders above such a file
	// are pinned.
	if g.excludesStale = g.excludesStale || !known; m.odd {
		g.pinParents(path)
	}
	if m.standIn == nil {
		g.mask(spec.MaskHide, path)
	} else {
		g.queueMask(spec.Mask{Path: path, Kind: spec.MaskStandIn, Content: m.standIn.Text})
	}
}

func (cs *credentials) noteSecret(f file, found string) (fresh bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if fresh = cs.secrets[f.id] == ""; fresh {
		cs.secrets[f.id], cs.inodes[f.id.ino] = found, true
	}
	return fresh
}

// hideOtherNames finds the hard links to new credentials, which takes a second
// scan. Links made later are seen as they appear.
func (g *Guard) hideOtherNames(inodes []uint64) {
	if len(inodes) == 0 {
		return
	}
	for _, path := range g.find(func(string) bool { return false }, func(e watch.Entry) bool { return slices.Contains(inodes, e.Ino) }) {
		if f, err := g.stat(path); !g.failed(path, err) {
			g.judgeCredential(path, f, now)
		}
	}
}

// judgeSocket hides a socket unless it is a command's. The mask does not stay
// with the path, where a server inside may later bind its own.
func (g *Guard) judgeSocket(path string, f file) {
	if g.isMade(path, f) {
		return
	}
	if !g.gated() && !g.credentials.mayBeSecret(f.id.ino) && !g.firstSight(path) && g.container != nil && g.writable(path) {
		// Without the gate, the lists of bound sockets tell whose this one is. A command can
		// make its own list show any name, so the socket is a command's only if the host's list
		// lacks it.
		host, err := os.ReadFile("/proc/net/unix")
		if err == nil && !listsSocket(host, path) && (g.calls.blamed() || listsSocket(g.container.Sockets(), path)) {
			g.credentials.allow(f, madeFile{path: path})
			return
		}
	}
	g.credentials.noteSecret(f, ruleSocket)
	g.mask(spec.MaskHide, path)
}

// listsSocket goes by the last segment, since the kernel lists a name as it
// was given to bind, which may be relative.
func listsSocket(list []byte, path string) bool {
	_, name := rule.Split(path + "\n")
	return bytes.Contains(list, []byte("/"+name)) || bytes.Contains(list, []byte(" "+name))
}
