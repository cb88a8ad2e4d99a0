package rule

import (
	"strings"

	"realm/hostfs/gitdir"
)

// class is what a path is to the host's programs.
type class uint8

const (
	ordinary class = iota
	// protected is run or obeyed whatever it holds.
	protected
	// The next are parts of a git folder.
	hooksFolder
	hook
	config
	commonDir
	todo
	// otherWorktree is the record of a checkout that lies outside.
	otherWorktree
	// pointer is a .git that is no folder.
	pointer
	// instructions is what an agent on the host reads and sends to its model.
	instructions
)

// role is a path's class, and the rule that gives it.
type role struct {
	class class
	// key is the policy key that lists rule, if one does.
	rule, key string
	// gitDir is set for a part of one.
	gitDir string
}

// byContent reports whether what the file holds decides.
func (r role) byContent() bool {
	return r.class == config || r.class == commonDir || r.class == todo || r.class == pointer || r.class == instructions
}

// The rules that are not patterns.
const (
	RuleGit          = ".git"
	RuleHooks        = ".git/hooks"
	RuleCommonDir    = ".git/commondir"
	RuleWorktree     = ".git/worktrees"
	RuleInstructions = "an agent's instruction file"
)

// IsInstructions reports whether agents load a file of that name by themselves.
func IsInstructions(name string) bool {
	switch name {
	case "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md", ".cursorrules":
		return true
	}
	return false
}

// roleOf is asked of every change, so it looks at no file for an ordinary name.
func roleOf(w World, path string, kind Kind) role {
	t := w.Tree(path)
	if t == nil || !t.Writable {
		return role{}
	}
	name := t.Name(path)
	if t.Rules.Unprotected(name, kind == Folder) != "" {
		return role{}
	}
	// Git's files are known here by what their folder holds, and not by its name.
	if v := t.Rules.Protected(name, kind == Folder); v.Key != "" && v.Denied || v.Denied && t.Workspace && !Within(v.Rule, RuleGit) {
		return role{class: protected, rule: v.Rule, key: v.Key}
	}
	_, base := Split(path)
	imported := IsInstructions(base)
	for dir := path; len(dir) >= len(t.Base) && dir != ""; dir, _ = Split(dir) {
		for _, c := range w.Claims(dir) {
			if c.Kind == Protects {
				return role{class: protected, rule: c.Rule}
			}
			imported = imported || c.Kind == Imports && dir == path
		}
	}
	switch r := gitRole(w, path); {
	case r.class != ordinary:
		return r
	case base == ".git" && kind != Folder:
		return role{class: pointer, rule: RuleGit}
	case imported && kind != Folder:
		return role{class: instructions, rule: RuleInstructions}
	}
	return role{}
}

// gitRole tries each folder above path as the git folder, outermost first: any
// folder can be one, and a submodule's lies in another's.
func gitRole(w World, path string) role {
	for cut := 0; cut >= 0; {
		dir, rel := path[:cut], path[cut+1:]
		if r := partOf(rel); r.class != ordinary && w.Tree(dir) != nil && IsGitDir(w, dir) {
			if r.gitDir = dir; r.class != otherWorktree || isOtherWorktree(w, dir, rel) {
				return r
			}
		}
		if next := strings.IndexByte(rel, '/'); next >= 0 {
			cut += next + 1
		} else {
			cut = -1
		}
	}
	return role{}
}

// partOf classes a path within what may be a git folder.
func partOf(rel string) role {
	switch first, rest, _ := strings.Cut(rel, "/"); {
	case rel == "hooks":
		return role{class: hooksFolder, rule: RuleHooks}
	case first == "hooks" && !strings.HasSuffix(rest, ".sample"):
		return role{class: hook, rule: RuleHooks}
	case rel == "config", rel == "config.worktree":
		return role{class: config, rule: ".git/" + rel}
	case rel == "commondir":
		return role{class: commonDir, rule: RuleCommonDir}
	case first == "worktrees" && rest != "":
		return role{class: otherWorktree, rule: RuleWorktree}
	case first != "modules" && gitdir.MayRun(rel):
		return role{class: todo, rule: ".git/" + rel}
	}
	return role{}
}

// isOtherWorktree reports whether rel belongs to a worktree that the host has
// and commands cannot see, and which git inside would therefore prune. Git gc
// may still take its locks.
func isOtherWorktree(w World, gitDir, rel string) bool {
	name, _, _ := strings.Cut(strings.TrimPrefix(rel, "worktrees/"), "/")
	dir := gitDir + "/worktrees/" + name
	text, err := w.Read(dir+"/gitdir", maxPointerBytes)
	if err != nil || strings.HasSuffix(rel, ".lock") {
		return false
	}
	back := Follow(w, dir, firstPath(text)).End
	return strings.HasSuffix(back, "/.git") && !writable(w, back) && w.Kind(back) != Absent
}

// gitFolderOf returns the git folder in which git itself would open path, if
// there is one. A checkout may lie in a bare repository's folder, and is no part of it.
func gitFolderOf(w World, path string) string {
	for rest := path; ; {
		dir, name := Split(rest)
		if w.Tree(dir) == nil {
			return ""
		}
		switch name {
		case "objects", "refs", "logs", "info", "hooks", "modules", "worktrees", "reftable", "lfs", "rr-cache",
			"rebase-merge", "rebase-apply", "sequencer", "remotes", "branches":
		default:
			if rest != path && !strings.HasSuffix(dir, "/.git") {
				rest = dir
				continue
			}
		}
		if IsGitDir(w, dir) {
			return dir
		}
		rest = dir
	}
}
