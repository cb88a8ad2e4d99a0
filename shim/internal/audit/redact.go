package audit

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"realm/internal/redact"
)

const (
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
		case i > 0 && redact.TakesSecret(previous, arg):
			out = append(out, redact.Mark)
		case strings.HasPrefix(arg, "-p") && len(arg) > 2 && slices.Contains(takePasswordFlag, path.Base(argv[0])):
			out = append(out, "-p"+redact.Mark)
		default:
			out = append(out, redact.Text(arg))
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
