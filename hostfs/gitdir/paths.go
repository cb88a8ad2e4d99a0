package gitdir

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// NamedKind is what git does with a path in its config.
type NamedKind uint8

// The kinds of path.
const (
	// Program is a file that is run. If relative, it starts at the checkout's top.
	Program NamedKind = iota + 1
	// Hooks is a folder of hooks, or a template for new repositories. If
	// relative, it starts at the checkout's top, or in a bare git folder.
	Hooks
	// Include is more config. If relative, it starts beside the file that names it.
	Include
)

// Named is a path that a setting would have git run or obey.
type Named struct {
	// Path is relative, absolute, or starts with "~/".
	Key, Path string
	Kind      NamedKind
	// Sure is false for a word of a command line that may be no path at all.
	Sure bool
}

// commandKeys hold a command line, or the path of a program.
var commandKeys = newKeySet(map[string]string{
	"core":         "editor pager sshcommand askpass gitproxy fsmonitor alternaterefscommand",
	"sequence":     "editor",
	"pager":        "*",
	"interactive":  "difffilter",
	"filter.*":     "clean smudge process",
	"diff":         "external",
	"diff.*":       "command textconv",
	"merge.*":      "driver",
	"difftool.*":   "cmd path",
	"mergetool.*":  "cmd path",
	"browser.*":    "cmd path",
	"man.*":        "cmd path",
	"guitool.*":    "cmd",
	"hook.*":       "command",
	"gpg":          "program",
	"gpg.*":        "program defaultkeycommand",
	"remote.*":     "uploadpack receivepack",
	"uploadpack":   "packobjectshook",
	"gc":           "recentobjectshook",
	"trailer.*":    "cmd command",
	"tar.*":        "command",
	"imap":         "tunnel",
	"instaweb":     "httpd",
	"sendemail":    "tocmd cccmd headercmd sendmailcmd smtpserver",
	"sendemail.*":  "tocmd cccmd headercmd sendmailcmd smtpserver",
	"svn":          "authorsprog",
	"lfs.*":        "path args clean smudge",
	"credential":   "helper",
	"credential.*": "helper",
	"delta":        "pager",
})

// Paths returns every path that the settings would have git run or obey.
func (c Config) Paths() (named []Named) {
	for _, s := range c {
		key := s.Key()
		add := func(path string, kind NamedKind, sure bool) {
			if path != "" {
				named = append(named, Named{key, path, kind, sure})
			}
		}
		if s.Harmless() {
			continue
		}
		line, shell := strings.CutPrefix(s.Value, "!")
		switch {
		case s.Name == "path" && (key == "include.path" || s.Section == "includeif"):
			add(s.Value, Include, true)
		case key == "core.hookspath", key == "init.templatedir":
			add(s.Value, Hooks, true)
		case strings.HasPrefix(s.Value, "ext::"):
			programs(strings.TrimPrefix(s.Value, "ext::"), 0, add)
		case key == "pull.twohead", key == "pull.octopus":
			for name := range strings.FieldsSeq(s.Value) {
				if strings.Contains(name, "/") {
					add("git-merge-"+name, Program, true)
				}
			}
		case s.Section == "alias", s.Section == "submodule" && s.Name == "update":
			if shell {
				programs(line, 0, add)
			} else if s.Section == "alias" {
				programs("git "+line, 0, add)
			}
		case commandKeys.has(s) && !isBool(s.Value):
			// Some of these are run without a shell, blanks and all.
			if strings.ContainsAny(line, " \t") && strings.Contains(line, "/") {
				add(line, Program, false)
			}
			programs(line, 0, add)
		}
	}
	return named
}

var (
	// interpreter matches the programs whose first operand is a script.
	interpreter = lazyRegexp(`^(\.|source|(ba|da|z|k|a|fi|tc|c)?sh|(python|pypy|perl|ruby|php|lua|tclsh)[0-9.]*|node(js)?|tsx|ts-node|pwsh|Rscript|julia)$`)
	// wrapper matches the words after which a command starts again.
	wrapper    = lazyRegexp(`^(exec|env|command|nice|nohup|time|xargs|sudo|if|then|else|elif|while|until|do|!|\{)$`)
	assignment = lazyRegexp(`^[A-Za-z_][A-Za-z0-9_]*=`)
	// checkoutTop matches the ways to spell the folder in which git runs a command.
	checkoutTop = lazyRegexp("(\\$\\(|`)\\s*(git rev-parse --show-toplevel|pwd)\\s*[)`]|\\$PWD\\b|\\$\\{PWD\\}")
	home        = strings.NewReplacer("$HOME/", "~/", "${HOME}/", "~/", `"$HOME"/`, "~/")
)

// lazyRegexp keeps the compiling out of every program's start-up.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// programs passes on each word of a command line that could name a file.
func programs(line string, depth int, add func(string, NamedKind, bool)) {
	const program, script, module, operand = 0, 1, 2, 3
	const maxDepth = 4
	var dir string
	next, moving := operand, false
	for _, w := range shellWords(home.Replace(checkoutTop().ReplaceAllString(line, "."))) {
		if w.first {
			next, moving = program, false
		}
		text, sure := w.text, false
		// A word may be a command line itself, as after sh -c.
		if depth < maxDepth && strings.ContainsAny(text, " \t\n;|&`(") && next != program && next != script {
			programs(text, depth+1, add)
		}
		switch {
		case moving:
			dir, moving = text, false
			continue
		case next == program && text == "cd":
			moving = true
			continue
		case next == program && wrapper().MatchString(text):
			continue
		case next == program && assignment().MatchString(text):
			_, text, _ = strings.Cut(text, "=")
		case strings.HasPrefix(text, "-"):
			if next == script && text == "-m" {
				next = module
			} else if next == script && !slices.Contains([]string{"-u", "-B", "-I", "-w", "-x", "-eu", "--"}, text) {
				// What follows may be code, or this option's value.
				next = operand
			}
			_, text, _ = strings.Cut(text, "=")
		case next == program:
			if next = operand; interpreter().MatchString(path.Base(text)) {
				next = script
			}
			// The shell looks for any other name on PATH.
			if sure = true; !strings.Contains(text, "/") {
				continue
			}
		case next == module:
			text, next = strings.ReplaceAll(text, ".", "/"), operand
			add(text+"/__main__.py", Program, false)
			text += ".py"
		case next == script:
			sure, next = true, operand
		}
		// Git or the shell fills these in.
		if text == "" || text == "." || strings.Contains(text, "$") || text[0] == '%' || strings.HasPrefix(text, "/dev/") {
			continue
		}
		if dir != "" && !hasAnyPrefix(text, "/", "~/") {
			add(text, Program, false)
			if strings.Contains(dir, "$") {
				continue
			}
			text = path.Join(dir, text)
		}
		add(text, Program, sure && !strings.ContainsAny(text, "*?["))
	}
}
