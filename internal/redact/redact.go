// Package redact finds what looks like a secret in text. It goes by shape and
// by name, so it misses a plain word that is a password.
package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Mark takes the place of a secret.
const Mark = "[redacted]"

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

// TakesSecret reports whether the argument before arg asks for a secret.
func TakesSecret(previous, arg string) bool {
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
	s = p.userinfo.ReplaceAllString(s, "${1}"+Mark+"@")
	s = p.assignment.ReplaceAllString(s, "${1}"+Mark)
	s = p.token.ReplaceAllString(s, Mark)
	return redactWhere(p.run, s, LooksRandom)
}

// LooksRandom goes by how often the kind of character changes, which is rare
// in words. Commit ids look like keys, and go too.
func LooksRandom(s string) bool {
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
