package guard

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"realm/spec"
)

// What can be done with a path.
const (
	Writable  = "writable"
	ReadOnly  = "read-only"
	Hidden    = "hidden"
	Invisible = "outside"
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
}

// Explain judges a path, which is absolute or relative to the workspace, and need not exist.
func (g *Guard) Explain(unsafePath string) Explanation {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.settle(patiently)
	e := Explanation{Path: destination(g.options.Root, unsafePath)}
	for _, t := range g.trees[1:] {
		if g.treeOf(e.Path) == nil && spec.Within(e.Path, t.Target) {
			e.Path = t.Source + e.Path[len(t.Target):]
		}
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
		f.kind = fs.ModeDir
	}
	if !g.explainCredential(&e, f, err == nil) && !g.explainProtection(&e, f) {
		e.Commands, e.FileTools = Writable, Writable
		e.Reason, e.Change = cmp.Or(e.Reason, "no rule applies"), cmp.Or(e.Change, g.line("protect", e.Path))
	}
	if !t.Writable && e.Commands == Writable {
		e.Commands, e.Rule, e.Key, e.Reason = ReadOnly, t.Source, "mounts", "it lies in a read-only mount"
		e.Change = fmt.Sprintf(`"mounts": [{"source": %s, "writable": true}]`, strconv.Quote(t.Source))
	}
	if t != g.trees[0] {
		e.FileTools = Invisible
	}
	return e
}

// line returns a policy line whose pattern matches path alone.
func (g *Guard) line(key, path string) string {
	name := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`).Replace(g.ruleName(path))
	if name == "." {
		name = filepath.Base(path)
	} else if !strings.Contains(name, "/") {
		name = "./" + name
	}
	return fmt.Sprintf(`"%s": [%s]`, key, strconv.Quote(name))
}

func removal(v spec.Verdict) string { return fmt.Sprintf(`remove %q from "%s"`, v.Rule, v.Key) }

func (g *Guard) explainCredential(e *Explanation, f file, exists bool) bool {
	v, masked := g.credential(e.Path, f), g.markOf(g.hidden, e.Path)
	installed := v.Installed(g.ruleName(e.Path))
	_, readable := g.readable[f.id]
	e.Commands, e.FileTools, e.Rule, e.Key = Hidden, Hidden, v.Rule, v.Key
	switch {
	case f.kind == fs.ModeSocket && !readable:
		e.Rule, e.Reason = ruleSocket, "a command could reach the host through it; delete it if its server has ended"
	case masked != "" && (!v.Denied || installed):
		e.Rule, e.Key, e.Reason = masked, "", "it has been hidden in this session, or is another name for a file that has"
		if g.moved[e.Path] {
			e.Reason = "it is a credential that was moved to where no rule would hide it; move it back on the host"
		}
	case installed:
		e.Reason = "it matches a credential rule, but installed dependencies are not hidden"
		return false
	case !v.Denied && v.Rule != "":
		e.Reason, e.Change = "the policy lifts the credential rule", removal(v)
		return false
	case !v.Denied:
		return false
	default:
		e.Reason, e.Change = "it is a credential", g.line("credentialAllow", e.Path)
		switch {
		case v.Rule == g.aliases[e.Path]:
			e.Reason, e.Change = "a link with a credential's name leads to it; remove that link, or list it in credentialAllow", ""
		case masked != "":
		case !exists:
			e.Reason = "it would be a credential; one that a command makes stays readable to commands"
		case f.isDir():
			e.Commands, e.Reason = Writable, "it is a folder of credentials, which are judged one by one"
		case g.isStaged(e.Path):
			e.Commands, e.Reason = Writable, "it is a credential, but git's index has the same content and would show it anyway"
		case readable:
			e.Commands, e.Reason = Writable, "it is a credential that a command made; it is hidden once it changes outside a call"
		}
	}
	return true
}

func (g *Guard) explainProtection(e *Explanation, f file) bool {
	name := g.ruleName(e.Path)
	v := g.rules.Protected(name, f.isDir())
	if v.Key == "" && !spec.Within(e.Path, g.options.Root) {
		v = spec.Verdict{}
	}
	if rule := g.demandOn(e.Path, f.isDir()); rule != "" && !v.Denied {
		v = spec.Verdict{Denied: true, Rule: rule}
	}
	if !v.Denied {
		if lifted := g.rules.Unprotected(name, f.isDir()); lifted != "" {
			e.Rule, e.Key, e.Reason = lifted, "protectAllow", "the policy lifts any protection"
			e.Change = removal(spec.Verdict{Rule: e.Rule, Key: e.Key})
		}
		return false
	}
	e.Commands, e.FileTools, e.Rule, e.Key = ReadOnly, ReadOnly, v.Rule, v.Key
	e.Reason, e.Change = "it is protected, because the host runs or obeys it", g.line("protectAllow", e.Path)
	switch _, isGitDir := g.gitDirs[e.Path]; {
	case g.markOf(g.protected, e.Path) != "":
	case isGitDir:
		e.Commands, e.Reason = Writable, "it is a git folder, whose hooks and config are guarded"
	default:
		e.Commands, e.Reason = Writable, "the host would run or obey it, so what a command puts there is checked after the call and may be quarantined"
	}
	return true
}
