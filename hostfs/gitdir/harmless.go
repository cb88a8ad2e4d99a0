package gitdir

import (
	"slices"
	"strings"
)

// harmless lists the settings that make git run nothing, and read or write
// nowhere else. "*" stands for any subsection.
var harmless = newKeySet(map[string]string{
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
})

// keySet holds "section.name", and "section.*.name" for any subsection. The name
// "*" stands for any.
type keySet map[string]bool

func newKeySet(names map[string]string) keySet {
	set := keySet{}
	for section, list := range names {
		for name := range strings.FieldsSeq(list) {
			set[section+"."+name] = true
		}
	}
	return set
}

func (set keySet) has(s Setting) bool {
	section := s.Section
	if s.Subsection != "" {
		section += ".*"
	}
	return set[section+"."+s.Name] || set[section+".*"]
}

// Harmless reports whether the host's git may be left to obey the setting.
func (s Setting) Harmless() bool {
	return harmless.has(s) && (s.Section == "user" || s.Name == "description" || plainURL(s.Value))
}

func plainURL(url string) bool {
	before, _, found := strings.Cut(url, "::")
	return !found || strings.ContainsAny(before, "[/")
}

func plainAlias(string) bool { return false }

func isBool(value string) bool {
	return slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "1", "0", ""}, strings.ToLower(value))
}
