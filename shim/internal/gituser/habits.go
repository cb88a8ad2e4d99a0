package gituser

import (
	"path"
	"slices"
	"strings"

	"realm/hostfs/gitdir"
	"realm/internal/redact"
)

// habits match the keys that shape how git behaves, less their subsections. A
// key of another section may be a token, under any name.
var habits = []string{
	"user.name", "user.email", "user.useconfigonly", "author.*", "committer.*",
	"add.*", "advice.*", "alias.*", "am.*", "apply.*", "blame.*", "branch.*", "checkout.*", "clean.*", "color.*", "column.*", "commit.*",
	"diff.*", "fetch.*", "filter.*", "format.*", "grep.*", "help.autocorrect", "i18n.*", "init.defaultbranch", "lfs.*", "log.*", "merge.*",
	"pretty.*", "pull.*", "push.*", "rebase.*", "rerere.*", "stash.*", "status.*", "submodule.*", "tag.sort", "url.insteadof", "versionsort.*",
	"core.abbrev", "core.autocrlf", "core.commentchar", "core.eol", "core.quotepath", "core.safecrlf", "core.whitespace",
}

// hostOnly name files, programs or keys that are not inside, for want of which
// the plainest command would fail.
var hostOnly = []string{"commit.gpgsign", "commit.template", "push.gpgsign", "diff.external", "diff.orderfile", "format.signaturefile", "lfs.storage", "log.showsignature", "merge.verifysignatures"}

func isHabit(s gitdir.Setting) bool {
	name := s.Section + "." + s.Name
	if slices.Contains(hostOnly, name) || !slices.ContainsFunc(habits, func(glob string) bool { ok, _ := path.Match(glob, name); return ok }) {
		return false
	}
	// A rewrite to ssh would turn what an allowed host serves into a refusal.
	if s.Section == "url" && !strings.HasPrefix(s.Subsection, "https://") {
		return false
	}
	// A path of the host's, as in blame.ignoreRevsFile.
	if strings.HasSuffix(s.Name, "file") && (strings.HasPrefix(s.Value, "~") || strings.HasPrefix(s.Value, "/")) || s.Section != "alias" && redact.NamesSecret(s.Name) {
		return false
	}
	return isIdentity(s) || redact.Text(s.Subsection) == s.Subsection && redact.Text(s.Value) == s.Value && !passesSecret(s.Value)
}

func isIdentity(s gitdir.Setting) bool {
	return s.Section == "user" && s.Subsection == "" && (s.Name == "name" || s.Name == "email")
}

// passesSecret finds a flag that is followed by one, as in an alias that runs curl.
func passesSecret(value string) bool {
	words := strings.Fields(value)
	// These take a password after a flag of one letter.
	if slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"sshpass", "openssl", "mysql", "mysqldump", "redis-cli", "mongosh", "zip", "7z", "login"}, path.Base(strings.TrimLeft(word, `!"'(`)))
	}) {
		return true
	}
	for i := 1; i < len(words); i++ {
		if strings.HasPrefix(words[i-1], "-") && redact.TakesSecret(words[i-1], words[i]) {
			return true
		}
	}
	return false
}
