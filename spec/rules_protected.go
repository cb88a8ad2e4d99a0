package spec

import (
	"slices"
	"strings"
	"sync"
)

// hostRunPaths lists, from the workspace's top, what programs on the host run
// or obey without being asked to. A first segment has no wildcard in its stem.
var hostRunPaths = []string{
	// Agents, editors, direnv and dev containers.
	".mcp.json", ".envrc", ".claude", ".codex", ".gemini", ".cursor", ".omp", ".opencode", "opencode.{json,jsonc}",
	".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json",
	// asdf and mise. A lock file says where a tool is downloaded from.
	".tool-versions", "{,.,.config/}mise{,.*}.{toml,lock}", "{.,.config/}miserc{,.*}.toml", ".rtx{,.*}.toml",
	"{.,.config/}mise", "{,.}mise-tasks", "mise/{config{,.*}.toml,mise{,.*}.lock,conf.d,tasks}",
	// Hook managers, and what their hooks hand over to.
	".pre-commit-config.{yaml,yml}", "prek.toml", "{,.config/}hk{,.local}.pkl",
	"{,.,.config/}lefthook{,-local}.{yml,yaml,toml,json,jsonc}", "{.,.config/}lefthook{,-local}",
	".husky", ".huskyrc{,.*}", "husky.config.*", ".cargo-husky", "{,.}rusty-hook.toml",
	".overcommit.yml", ".local-overcommit.yml", ".git-hooks", ".githooks",
	"{,.}simple-git-hooks.{js,cjs,mjs,json}", "captainhook.{json,config.json}", "grumphp{,.dist}.{yml,yaml}{,.dist}",
	".lintstagedrc{,.*}", "lint-staged.config.*", "{,.}nano-staged.{js,cjs,mjs,json}", ".nanostagedrc",
}

// inertFolders lie in protected ones, but hold checkouts, notes and logs that
// nothing runs or loads by itself.
var inertFolders = []string{
	".claude/worktrees", ".claude/plans", ".claude/todos", ".claude/logs",
	".codex/worktrees", ".codex/sessions", ".codex/log",
	".gemini/worktrees", ".gemini/tmp",
	".cursor/worktrees", ".cursor/plans",
	".idea/shelf", ".idea/dictionaries",
}

// hostRun holds hostRunPaths by stem, so that an ordinary name costs one lookup.
var hostRun = sync.OnceValue(func() map[string]globs {
	byStem := map[string]globs{}
	for _, spellings := range hostRunPaths {
		for _, path := range alternatives(spellings) {
			byStem[stem(path)] = append(byStem[stem(path)], glob{text: path, pattern: path})
		}
	}
	return byStem
})

// stem returns rel up to its first slash or inner dot.
func stem(rel string) string {
	for i := 1; i < len(rel); i++ {
		if rel[i] == '.' || rel[i] == '/' {
			return rel[:i]
		}
	}
	return rel
}

// ProtectedAtTop lists the fixed names at the workspace's top that programs on
// the host run or obey. Rules.Protected also knows those that are patterns or
// lie deeper.
func ProtectedAtTop() []string {
	var names []string
	for _, spellings := range hostRunPaths {
		names = append(names, alternatives(spellings)...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return strings.ContainsAny(name, "*/") })
}

func protectedRule(rel string, isDir bool) string {
	if rule := hostRun()[stem(rel)].match(rel, isDir); rule != "" && !isInert(rel, isDir) {
		return rule
	}
	return gitRule(rel)
}

// isInert is false for a link in an inert folder's place, through which the
// host's program would write elsewhere.
func isInert(rel string, isDir bool) bool {
	return slices.ContainsFunc(inertFolders, func(dir string) bool { return isBelow(rel, dir) || isDir && rel == dir })
}

func gitRule(rel string) string {
	inside, found := strings.CutPrefix(rel, ".git/")
	if !found {
		_, inside, found = strings.Cut(rel, "/.git/")
	}
	if !found {
		if endsWith(rel, ".git") {
			return ".git"
		}
		return ""
	}
	// A submodule's name may have any number of segments.
	nested := isBelow(inside, "modules") || isBelow(inside, "worktrees")
	for inside != "" {
		var segment string
		switch segment, inside, _ = strings.Cut(inside, "/"); segment {
		case "hooks", "config", "config.worktree", "commondir":
			return ".git/" + segment
		case "refs", "logs", "objects":
			return ""
		}
		if !nested {
			break
		}
	}
	return ""
}
