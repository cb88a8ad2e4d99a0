package guard

import (
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/watch"
	"realm/internal/dotenv"
	"realm/spec"
)

// The rules that are not patterns.
const (
	ruleClosed     = "a folder that cannot be searched for credentials"
	ruleUnreadable = "a file that cannot be checked for a secret"
	ruleMoved      = "a credential that was moved here"
	ruleSocket     = "a socket of the host's"
	// aliasRule is followed by the link's own.
	aliasRule = "the target of a link that matches "
)

// mark is a mask's reason, and the file that it was put on.
type mark struct {
	rule string
	id   identity
	// odd says that the last segment alone would not make it a credential.
	odd bool
	// standIn is nil unless commands see one in the file's place.
	standIn *dotenv.File
}

// credentials is what is known of the files that commands must not read.
type credentials struct {
	mu sync.RWMutex
	// hidden paths stay so for the session, however the host replaces them.
	hidden map[string]mark
	// secrets are the files that have been hidden, under whatever name they turn
	// up, and inodes their numbers.
	secrets map[identity]string
	inodes  map[uint64]bool
	// aliases are the files that a link with a credential's name leads to.
	aliases map[string]string
	// moved is what movedFile holds.
	moved map[string]bool
	// made are the files that commands may read although a rule matches them.
	made map[identity]madeFile
	// expected counts the changes under way that will add a path to made.
	expected    map[string]int
	madeChanged bool
	// standInBytes is the room that each path's stand-in takes, and standInBlobs
	// has the path for git's id of each stand-in that the session has shown.
	standInBytes map[string]int
	standInTotal int
	standInBlobs map[string]string
}

// reset forgets what depends on the policy.
func (cs *credentials) reset() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.hidden, cs.secrets, cs.inodes, cs.aliases = map[string]mark{}, map[identity]string{}, map[uint64]bool{}, map[string]string{}
	if cs.standInBytes, cs.standInTotal = map[string]int{}, 0; cs.made == nil {
		cs.standInBlobs = map[string]string{}
		cs.made, cs.expected, cs.moved = map[identity]madeFile{}, map[string]int{}, map[string]bool{}
	}
}

func (cs *credentials) mayBeSecret(ino uint64) bool {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return cs.inodes[ino]
}

func (cs *credentials) masked() map[string]mark {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return maps.Clone(cs.hidden)
}

// oddPaths lists the known credentials and the targets of their links. A scan picks
// files by name and may pass over these, so they are judged whenever their folder is
// scanned.
func (cs *credentials) oddPaths() []string {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return slices.Concat(slices.Collect(maps.Keys(cs.hidden)), slices.Collect(maps.Keys(cs.aliases)), slices.Collect(maps.Keys(cs.moved)))
}

func (cs *credentials) isOdd(path string) bool {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return cs.hidden[path].rule != "" || cs.aliases[path] != "" || cs.moved[path]
}

// known returns the rule under which a path, or the file now at it, has been hidden.
// Inode numbers are reused, so a match by inode counts only if the file has a birth time
// or a second link.
func (cs *credentials) known(path string, f file) string {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	switch secret := cs.secrets[f.id]; {
	case cs.hidden[path].rule != "":
		return cs.hidden[path].rule
	case cs.moved[path]:
		return ruleMoved
	case f.id.born != 0 || f.links > 1 && !f.isDir():
		return secret
	}
	return ""
}

// maskOver returns the rule of the mask that hides path or a folder above it.
func (g *Guard) maskOver(path string) string {
	g.credentials.mu.RLock()
	defer g.credentials.mu.RUnlock()
	for ; path != "" && len(g.credentials.hidden) > 0; path, _ = rule.Split(path) {
		if m, ok := g.credentials.hidden[path]; ok {
			return m.rule
		}
	}
	return ""
}

// byRule applies the patterns, and the names that links lend, to a path in a tree.
func (g *Guard) byRule(path string, f file) spec.Verdict {
	unreadable := false
	head := func() []byte {
		if !f.isRegular() {
			return nil
		}
		text, err := g.head(path)
		unreadable = err != nil && !watch.Gone(err)
		return text
	}
	t := g.treeOf(path)
	if t == nil {
		return spec.Verdict{}
	}
	v := t.Rules.Credential(t.Name(path), f.isDir(), head)
	if v.Rule == "" && !t.Workspace {
		v = t.Rules.Credential(path[1:], f.isDir(), head)
	}
	g.credentials.mu.RLock()
	defer g.credentials.mu.RUnlock()
	switch alias := g.credentials.aliases[path]; {
	case v.Rule == "" && unreadable:
		// The guard cannot read the file to look for a secret, but a command runs as its owner,
		// and could chmod and read it.
		return spec.Verdict{Denied: true, Rule: ruleUnreadable}
	case v.Rule == "" && alias != "":
		return spec.Verdict{Denied: true, Rule: alias}
	}
	return v
}

// isCredential is byRule, less what lies among installed dependencies.
func (g *Guard) isCredential(path string, f file) (rule string) {
	if v, t := g.byRule(path, f), g.treeOf(path); v.Denied && t != nil && !v.Installed(t.Name(path)) {
		return v.Rule
	}
	return ""
}

// mayHide is false for nearly every path, and looks at no file.
func (g *Guard) mayHide(path string, kind rule.Kind) bool {
	t := g.treeOf(path)
	if t == nil {
		return false
	}
	dir, name := rule.Split(path)
	return g.credentials.isOdd(path) || t.Notable(path, kind) || !t.Workspace && dir != "" && t.Rules.Notable(dir[1:], name, kind == rule.Folder)
}

// secrecy returns the rule under which commands may not read a file. The masks,
// the gate and `why` all go by it.
func (g *Guard) secrecy(path string, f file) string {
	if known := g.credentials.known(path, f); known != "" {
		return known
	}
	found := g.isCredential(path, f)
	if found == "" || g.isMade(path, f) {
		return ""
	}
	if g.isCommitted(path, f) {
		g.credentials.allow(f, madeFile{path: path, committed: true})
		return ""
	}
	return found
}

// Secret reports whether a file must be neither stored nor shown: a credential,
// whoever made it, or another name for one. st may be nil.
func (g *Guard) Secret(path string, st *unix.Stat_t) bool {
	f := file{mode: unix.S_IFREG}
	if st != nil {
		f.mode = st.Mode
	}
	if g.maskOver(path) != "" {
		return true
	}
	if !g.mayHide(path, f.kind()) && (st == nil || !g.credentials.mayBeSecret(st.Ino)) {
		return false
	}
	if now, err := g.stat(path); err == nil {
		f = now
	}
	known := g.credentials.known(path, f)
	return known != "" && known != ruleSocket || g.isCredential(path, f) != ""
}

// maxReadBytes is far above the settings files that AsCommandsRead is for.
const maxReadBytes = 1 << 20

// AsCommandsRead returns a file that commands can read too, or nil. The path is
// absolute or relative to the workspace. It does not take the guard's lock.
func (g *Guard) AsCommandsRead(unsafePath string) []byte {
	path := rule.Follow(g.world, g.options.Root, unsafePath).End
	f, err := g.stat(path)
	if err != nil || g.treeOf(path) == nil || g.maskOver(path) != "" || g.credentials.known(path, f) != "" || g.isCredential(path, f) != "" {
		return nil
	}
	text, _ := g.world.Read(path, maxReadBytes)
	return text
}
