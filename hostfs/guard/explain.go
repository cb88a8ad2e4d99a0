package guard

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs/guard/internal/rule"
	"realm/internal/dotenv"
	"realm/spec"
)

// What can be done with a path.
const (
	Writable  = "writable"
	ReadOnly  = "read-only"
	Hidden    = "hidden"
	Invisible = "outside"
	StandIn   = "stand-in"
)

// Explanation says what decides about a path.
type Explanation struct {
	// Path is where the name that was asked about leads, on the host.
	Path string
	// Commands and FileTools say what each can do with it.
	Commands, FileTools string
	// Rule is empty if none applies, and Key is the policy key that lists it, if one does.
	Rule, Key string
	Reason    string
	// Change is the policy line that would decide otherwise, if there is one.
	Change string
	// For a stand-in, these name its variables: those with their real values,
	// those that the policy's secrets make work, and the rest.
	Real, Lent, Replaced []string
}

// Explain judges a path, which is absolute or relative to the workspace, and need not exist.
func (g *Guard) Explain(unsafePath string) Explanation {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.refresh(afterGit)
	e := Explanation{Path: rule.Follow(g.world, g.options.Root, unsafePath).End}
	if g.treeOf(e.Path) == nil {
		e.Path = cmp.Or(g.Locate(e.Path), e.Path)
	}
	t := g.treeOf(e.Path)
	if t == nil {
		e.Commands, e.FileTools, e.Reason = Invisible, Invisible, "it is outside the workspace and the mounts"
		e.Change = fmt.Sprintf(`"mounts": [{"source": %s}]`, strconv.Quote(e.Path))
		if spec.Within(e.Path, "/usr") {
			e.Commands, e.Reason, e.Change = ReadOnly, "it is part of the system", ""
		}
		return e
	}
	f, err := g.stat(e.Path)
	if err != nil && strings.HasSuffix(unsafePath, "/") {
		f.mode = unix.S_IFDIR
	} else if err != nil {
		f.mode = unix.S_IFREG
	}
	if !g.explainCredential(&e, t, f, err == nil) && !g.explainProtection(&e, t, f) {
		e.Commands, e.FileTools = Writable, Writable
		e.Reason, e.Change = cmp.Or(e.Reason, "no rule applies"), cmp.Or(e.Change, g.line("protect", e.Path))
	}
	if file := g.StandIns()[e.Path]; file != nil {
		e.Commands, e.Reason = StandIn, "it is a credential, so commands get a copy whose secrets are replaced"
		e.Real, e.Lent, e.Replaced = file.Names(dotenv.Kept), file.Names(dotenv.Lent), file.Names(dotenv.Replaced)
		if len(e.Replaced) > 0 {
			e.Change = fmt.Sprintf(`"envPass": [%q] for a value that is no secret, or an entry in "secrets" for a key`, e.Replaced[0])
		}
	}
	if !t.Writable && e.Commands == Writable {
		e.Commands, e.Rule, e.Key, e.Reason = ReadOnly, t.source, "mounts", "it lies in a read-only mount"
		e.Change = fmt.Sprintf(`"mounts": [{"source": %s, "writable": true}]`, strconv.Quote(t.source))
	}
	if !t.Workspace {
		e.FileTools = Invisible
	}
	return e
}

func removal(glob, key string) string { return fmt.Sprintf(`remove %q from "%s"`, glob, key) }

func (g *Guard) explainCredential(e *Explanation, t *tree, f file, exists bool) bool {
	v, masked := g.byRule(e.Path, f), g.maskOver(e.Path)
	installed := v.Installed(t.Name(e.Path))
	made, _ := g.credentials.madeAs(f)
	readable := exists && g.isMade(e.Path, f)
	e.Commands, e.FileTools, e.Rule, e.Key = Hidden, Hidden, v.Rule, v.Key
	switch {
	case f.isSocket() && !readable:
		e.Rule, e.Reason = ruleSocket, "a command could reach the host through it; delete it if its server has ended"
	case masked != "" && (!v.Denied || installed):
		e.Rule, e.Key, e.Reason = masked, "", "it has been hidden in this session, or is another name for a file that has"
		if v.Rule != "" {
			e.Reason = "it is a credential that was moved to where no rule would hide it; move it back on the host"
		}
	case installed:
		e.Reason = "it matches a credential rule, but installed dependencies are not hidden"
		return false
	case !v.Denied && v.Rule != "":
		e.Reason, e.Change = "the policy lifts the credential rule", removal(v.Rule, v.Key)
		return false
	case !v.Denied:
		return false
	default:
		e.Reason, e.Change = "it is a credential", g.line("credentialAllow", e.Path)
		switch {
		case strings.HasPrefix(v.Rule, aliasRule):
			e.Reason, e.Change = "a link with a credential's name leads to it; remove that link, or list it in credentialAllow", ""
		case masked != "":
		case !exists && g.gated():
			e.Reason = "it would be a credential; one that a command makes stays readable to commands"
		case !exists:
			e.Reason = "it would be a credential"
		case f.isDir():
			e.Commands, e.Reason = Writable, "it is a folder of credentials, which are judged one by one"
		case readable && made.committed:
			e.Commands, e.Reason = Writable, "it is a credential, but git's index has the same content and would show it anyway"
		case readable:
			e.Commands, e.Reason = Writable, "it is a credential that a command made; it is hidden once the host changes it"
		}
	}
	return true
}

func (g *Guard) explainProtection(e *Explanation, t *tree, f file) bool {
	r, partly := rule.Protection(g.world, e.Path, f.kind())
	if r == nil {
		if lifted := t.Rules.Unprotected(t.Name(e.Path), f.isDir()); lifted != "" {
			e.Rule, e.Key, e.Reason, e.Change = lifted, "protectAllow", "the policy lifts any protection", removal(lifted, "protectAllow")
		}
		return false
	}
	e.Commands, e.FileTools, e.Rule, e.Key = ReadOnly, ReadOnly, r.Rule, r.Key
	e.Reason, e.Change = r.Reason, g.line("protectAllow", e.Path)
	if r.Rule == rule.RuleInstructions {
		e.FileTools = Writable
	}
	masked := false
	for above := range g.ancestors(e.Path) {
		masked = masked || g.ungated.masked[above].rule != ""
	}
	switch {
	case masked && partly:
		e.Reason = "it is protected whole, since this session has no write gate"
	case masked:
	case partly:
		e.Commands = Writable
	case !g.gated():
		e.Commands, e.Reason = Writable, "the host would run or obey it, and this session has no write gate, so what a command puts there is quarantined"
	}
	return true
}

// HiddenAs returns the hidden path that a command may have meant by a name, as
// the user knows it, and its rule. The command's folder is not known, so a
// relative name fits any path that ends so.
func (g *Guard) HiddenAs(unsafeName string) (shown, why string) {
	name := filepath.Clean(unsafeName)
	for strings.HasPrefix(name, "../") {
		name = name[len("../"):]
	}
	masked := g.credentials.masked()
	// The shortest first, as the top's is the likeliest.
	for _, path := range slices.SortedFunc(maps.Keys(masked), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }) {
		if masked[path].standIn != nil {
			continue
		}
		for at := name; at != "." && at != "/"; at = filepath.Dir(at) {
			if filepath.IsAbs(at) && g.Locate(at) == path || !filepath.IsAbs(at) && strings.HasSuffix(path, "/"+at) {
				return g.shown(path), masked[path].rule
			}
		}
	}
	return "", ""
}
