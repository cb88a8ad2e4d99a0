package gitdir

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// Harmless reports whether the host's git may be left to obey the setting: it
// names no program and no path, and loosens no check. An unknown key is not.
func (s Setting) Harmless() bool {
	for _, rule := range judgedKeys {
		if rule.keys.has(s) {
			return rule.allows(s.Value)
		}
	}
	return dataKeys.has(s)
}

// judgedKeys are harmless with some values.
var judgedKeys = []struct {
	keys   keySet
	allows func(value string) bool
}{
	// Wherever git takes a remote's name it also takes a URL.
	{newKeySet(map[string]string{
		"remote": "pushDefault", "remote.*": "url pushurl lfsurl lfspushurl", "branch.*": "remote pushRemote", "submodule.*": "url",
		"checkout": "defaultRemote", "clone": "defaultRemoteName", "extensions": "partialClone", "lfs": "url pushurl",
	}), plainURL},
	{newKeySet(map[string]string{"remotes": "*"}), func(group string) bool { return all(strings.Fields(group), plainURL) }},
	// Any other value is a command.
	{newKeySet(map[string]string{"core": "fsmonitor", "pager": "*"}), isBool},
	{newKeySet(map[string]string{"submodule.*": "update"}), oneOf("checkout", "rebase", "merge", "none")},
	{newKeySet(map[string]string{"credential": "helper", "credential.*": "helper"}), oneOf("")},
	{newKeySet(map[string]string{"pull": "twohead octopus"}), func(list string) bool { return all(strings.Fields(list), oneOf(builtinStrategies...)) }},
	{newKeySet(map[string]string{"alias": "*", "alias.*": "command"}), plainAlias},
	{newKeySet(map[string]string{"branch.*": "mergeOptions"}), func(options string) bool { return plainAlias("merge " + options) }},
	// These checks may be tightened.
	{newKeySet(map[string]string{
		"core": "protectHFS protectNTFS", "fetch": "fsckObjects", "receive": "fsckObjects", "transfer": "fsckObjects", "merge": "verifySignatures",
		"http": "sslVerify", "http.*": "sslVerify", "credential": "protectProtocol sanitizePrompt",
	}), oneOf("true", "yes", "on", "1")},
	{newKeySet(map[string]string{"protocol": "allow", "protocol.*": "allow"}), oneOf("never")},
	// A skipList is a path.
	{newKeySet(map[string]string{"fsck": "skipList", "fetch.*": "skipList", "receive.*": "skipList"}), oneOf()},
	{newKeySet(map[string]string{"fetch.*": "*", "receive.*": "*"}), oneOf("error")},
	{newKeySet(map[string]string{"fsck": "*"}), oneOf("error", "warn", "ignore")},
	// These can lead to another folder.
	{newKeySet(map[string]string{"extensions": "refStorage"}), oneOf("files", "reftable")},
	{newKeySet(map[string]string{"submodule": "alternateLocation"}), oneOf("no")},
	{newKeySet(map[string]string{"submodule.*": "gitdir"}), func(dir string) bool {
		name, ok := strings.CutPrefix(dir, ".git/modules/")
		return ok && filepath.IsLocal(name) && name == filepath.Clean(name)
	}},
	{newKeySet(map[string]string{"format": "suffix"}), matches(`[\w.-]*`)},
	// Git writes these into a rebase's to-do list, where they must not start a step.
	{newKeySet(map[string]string{"core": "commentChar commentString"}), matches(`auto|[^\w\s]+`)},
	{newKeySet(map[string]string{"rebase": "instructionFormat"}), matches(`([^%\r\n]*%([sfhHdD]|[ac][nNeElLdDrtiIs]))+[^%\r\n]*|`)},
	// These become arguments, some of them in shell scripts.
	{newKeySet(map[string]string{
		"submodule.*": "branch path", "core": "alternateRefsPrefixes", "gitflow": "origin version initialized",
		"gitflow.*": "master main develop feature bugfix release hotfix support versiontag base type parent prefix",
	}), matches(`([\pL\pN_.][\pL\pN_./+@-]*)?`)},
}

func oneOf(values ...string) func(string) bool {
	return func(value string) bool { return slices.Contains(values, value) }
}

func matches(pattern string) func(string) bool {
	whole := lazyRegexp(`^(` + pattern + `)$`)
	return func(value string) bool { return whole().MatchString(value) }
}

func all(values []string, test func(string) bool) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return !test(value) })
}

func isBool(value string) bool {
	return oneOf("true", "false", "yes", "no", "on", "off", "1", "0", "")(strings.ToLower(value))
}

// plainURL reports whether git would reach a remote without help. "NAME::" and
// an unknown "NAME://" pick a program, and ssh takes a leading dash for an option.
func plainURL(text string) bool {
	if before, _, found := strings.Cut(text, "::"); found && !strings.ContainsAny(before, "[/") {
		return false
	}
	if scheme, rest, found := strings.Cut(text, "://"); found {
		if !oneOf("https", "http", "ssh", "git", "file", "ftp", "ftps", "git+ssh", "ssh+git")(scheme) {
			return false
		}
		var err error
		if text, err = url.PathUnescape(rest); err != nil {
			return false
		}
	}
	host, _, _ := strings.Cut(text, "/")
	// A ProxyCommand in the user's ssh config hands the host to a shell.
	return !strings.ContainsAny(text, "\r\n\x00") && !strings.HasPrefix(host, "-") && !strings.ContainsAny(host, "`$;|&<>") &&
		!strings.Contains(host, "@-") && !strings.Contains(host, "[-")
}

// Most of git's commands have some option that runs a program or writes a file,
// and accept any prefix of its name. So an alias may use only these.
var (
	aliasCommands = strings.Fields(`add blame branch cat-file checkout cherry cherry-pick commit describe diff fetch log ls-files ls-tree merge
		pull push rebase reflog reset restore rev-list rev-parse revert shortlog show show-branch show-ref stash status switch tag version`)
	aliasOptions = strings.Fields(`-- --abbrev --abbrev-commit --abbrev-ref --abort --all --amend --author --autosquash --autostash --branch --branches
		--cached --color --color-words --commit --continue --date --date-order --decorate --delete --ff --ff-only --first-parent --follow
		--force-with-lease --format --graph --hard --interactive --list --log --max-count --merged --message --mixed --name-only --name-status
		--no-color --no-commit --no-edit --no-ff --no-log --no-merged --no-merges --no-stat --oneline --patch --porcelain --pretty --prune --quiet
		--rebase --remotes --reverse --set-upstream --short --show-current --show-toplevel --signoff --since --skip --soft --sort --squash
		--staged --stat --summary --tags --topo-order --verbose --word-diff`)
)

// plainAlias reports whether an alias is an everyday git command, on nothing
// outside the checkout.
func plainAlias(alias string) bool {
	words := aliasWords(alias)
	if len(words) == 0 || !slices.Contains(aliasCommands, words[0]) || !strings.HasPrefix(alias, words[0]) {
		return false
	}
	letters := "abdimnpqruvwA0123456789"
	// For these, -s names a strategy.
	if !oneOf("merge", "pull", "rebase")(words[0]) {
		letters += "s"
	}
	return all(words[1:], func(word string) bool {
		if name, _, _ := strings.Cut(word, "="); strings.HasPrefix(word, "--") {
			return slices.Contains(aliasOptions, name)
		} else if cluster, short := strings.CutPrefix(word, "-"); short {
			return strings.Trim(cluster, letters) == ""
		}
		return plainURL(word) && !hasAnyPrefix(word, "/", "~") && !strings.Contains("/"+word+"/", "/../")
	})
}

// aliasWords splits as git does, which knows quotes and backslashes but no operators.
func aliasWords(alias string) []string {
	words, quote := []string{""}, byte(0)
	for i := 0; i < len(alias); i++ {
		switch c := alias[i]; {
		case quote == 0 && strings.IndexByte(blank+"\n", c) >= 0:
			words = append(words, "")
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		default:
			if c == '\\' && quote != '\'' && i+1 < len(alias) {
				i++
			}
			if words[len(words)-1] += alias[i : i+1]; i > maxNameBytes {
				return nil
			}
		}
	}
	return slices.DeleteFunc(words, oneOf(""))
}
