package audit

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const (
	redacted = "[redacted]"
	// A longer argument is taken for content, and further ones are only counted.
	maxArgBytes, maxArgs = 256, 64
)

// takePasswordFlag are the programs whose -p is followed by a password.
var takePasswordFlag = []string{"mysql", "mariadb", "mysqldump", "sshpass"}

// Digest stands for text that is not logged.
func Digest(text string) string {
	return fmt.Sprintf("[%d bytes, sha256 %s]", len(text), Sum([]byte(text)))
}

// Argv returns the arguments as they may be logged: scripts and long text as a
// digest, and secret-shaped values redacted.
func Argv(argv []string) []string {
	var out []string
	// scriptFlags are the letters that bring a script to the interpreter last seen.
	var scriptFlags, previous string
	scriptFollows := false
	for i, arg := range argv[:min(len(argv), maxArgs)] {
		isFlag := strings.HasPrefix(arg, "-") && !strings.ContainsAny(arg, " \t(;")
		switch {
		case scriptFollows, len(arg) > maxArgBytes, strings.Contains(arg, "\n"), scriptFlags != "" && attachedScript(arg):
			// What follows a script may be its options or its own arguments.
			if isFlag && len(arg) < 16 {
				out = append(out, arg)
			} else {
				out = append(out, Digest(arg))
			}
		case i > 0 && takesSecret(previous, arg):
			out = append(out, redacted)
		case strings.HasPrefix(arg, "-p") && len(arg) > 2 && slices.Contains(takePasswordFlag, path.Base(argv[0])):
			out = append(out, "-p"+redacted)
		default:
			out = append(out, Text(arg))
		}
		if flags := interpreterFlags(arg); flags != "" {
			scriptFlags = flags
		} else if isFlag && scriptFlags != "" && !strings.HasPrefix(arg, "--") {
			scriptFollows = scriptFollows || strings.ContainsAny(arg, scriptFlags)
		} else if scriptFlags != "" && slices.Contains([]string{"--eval", "--print", "--command", "eval"}, arg) {
			scriptFollows = true
		}
		previous = arg
	}
	if len(argv) > maxArgs {
		out = append(out, fmt.Sprintf("[%d more]", len(argv)-maxArgs))
	}
	return out
}

// attachedScript knows -c'print(1)' and --eval=CODE.
func attachedScript(arg string) bool {
	return strings.HasPrefix(arg, "-") && strings.ContainsAny(arg, " \t(;") || strings.HasPrefix(arg, "--eval=") || strings.HasPrefix(arg, "--command=")
}

func interpreterFlags(arg string) string {
	switch strings.TrimRight(path.Base(arg), "0123456789.") {
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "python", "psql", "sqlite":
		return "c"
	case "node", "nodejs", "bun", "deno", "perl", "ruby", "lua":
		return "eEp"
	case "php":
		return "r"
	}
	return ""
}

const secretName = `(?:token|secret|passw(?:or)?d|passphrase|pwd|credentials?|auth(?:orization)?|cookie|session|signature|(?:\b|[_-]|api|access|private)(?:key|pass|pat|sig))`

type patterns struct{ flag, assignment, userinfo, token, run *regexp.Regexp }

// Compiling costs more than a whole command, so it waits for the first use.
var compiled = sync.OnceValue(func() patterns {
	return patterns{
		flag:       regexp.MustCompile(`(?i)^(?:--?[\w-]*|[\w./:@-]*[_:]\w*)?` + secretName + `(?:[_-]?(?:key|id))?$|^(?:bearer|basic)$`),
		assignment: regexp.MustCompile(`(?i)(` + secretName + `(?:[_-]\w+)*["']?\s*[=:]\s*|\b(?:bearer|basic)\s+|--(?:proxy-)?user=[^:]*:).+`),
		userinfo:   regexp.MustCompile(`(://)[^/@\s]+@`),
		token:      regexp.MustCompile(`\b(?:gh[pousr]_|github_pat_|glpat-|sk-|[spr]k_(?:live|test)_|xox[a-z]-|AKIA|ASIA|AIza|npm_|pypi-|hf_|eyJ)[\w.-]{12,}`),
		run:        regexp.MustCompile(`[\w+=-]{20,}`),
	}
})

func takesSecret(previous, arg string) bool {
	switch {
	case strings.HasPrefix(arg, "-") || len(previous) < 2:
		return false
	case previous == "-u" || previous == "--user":
		return strings.Contains(arg, ":")
	}
	return compiled().flag.MatchString(previous) && (strings.ContainsAny(previous, "-_:") || !slices.Contains([]string{"auth", "session", "key"}, previous))
}

// Text redacts the secret-shaped parts of one argument or message.
func Text(s string) string {
	if len(s) < 16 && !strings.ContainsAny(s, "=: ") {
		return s
	}
	p := compiled()
	s = p.userinfo.ReplaceAllString(s, "${1}"+redacted+"@")
	s = p.assignment.ReplaceAllString(s, "${1}"+redacted)
	s = p.token.ReplaceAllString(s, redacted)
	return redactWhere(p.run, s, looksRandom)
}

// looksRandom goes by how often the kind of character changes, which is rare
// in words. Commit ids look like keys, and go too.
func looksRandom(s string) bool {
	changes, digits, last := 0, 0, 0
	for _, r := range s {
		kind := last
		switch {
		case unicode.IsDigit(r):
			kind, digits = 1, digits+1
		case unicode.IsLower(r):
			kind = 2
		case unicode.IsUpper(r):
			kind = 3
		}
		if kind != last {
			changes++
		}
		last = kind
	}
	return digits > 0 && changes*4 > len(s) || changes*5 > len(s)*2
}
