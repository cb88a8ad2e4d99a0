package gitdir

import (
	"slices"
	"strings"
)

// harmless lists the settings that make git run nothing, and read or write
// nowhere else. "*" stands for any subsection.
var harmless = map[string]string{
	"core": "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol safecrlf " +
		"sparsecheckout sparsecheckoutcone quotepath abbrev whitespace longpaths compression commitgraph untrackedcache",
	"extensions":  "objectformat refstorage worktreeconfig partialclone relativeworktrees",
	"remote.*":    "url pushurl fetch push mirror tagopt prune prunetags promisor partialclonefilter gh-resolved",
	"remote":      "pushdefault",
	"branch.*":    "remote pushremote merge rebase description vscode-merge-base",
	"branch":      "autosetupmerge autosetuprebase sort",
	"submodule.*": "url active branch",
	"submodule":   "active",
	"user":        "name email useconfigonly",
	"init":        "defaultbranch",
	"index":       "version sparse",
	"pull":        "rebase ff",
	"push":        "default autosetupremote followtags",
	"fetch":       "prune prunetags",
	"merge":       "ff conflictstyle",
	"rebase":      "autostash autosquash updaterefs",
	"rerere":      "enabled",
	"commit":      "gpgsign verbose",
	"tag":         "gpgsign sort",
	"color":       "ui",
	"advice":      "detachedhead",
	"gc":          "auto autodetach",
	"maintenance": "auto",
	"receive":     "denycurrentbranch denynonfastforwards",
	"lfs":         "repositoryformatversion",
}

// Harmless reports whether the host's git may be left to obey the setting.
func (s Setting) Harmless() bool {
	section := s.Section
	if s.Subsection != "" {
		section += ".*"
	}
	// Wherever git takes a remote, "NAME::" picks a program, and ext:: any command.
	if section != "user" && s.Name != "description" {
		if before, _, found := strings.Cut(s.Value, "::"); found && !strings.ContainsAny(before, "[/") {
			return false
		}
	}
	return slices.Contains(strings.Fields(harmless[section]), s.Name)
}
