package redact

import (
	"regexp"
	"strings"
	"sync"
)

// shortestToken is below what any provider issues.
const shortestToken = 16

type tokenPatterns struct{ named, password *regexp.Regexp }

var compiledTokens = sync.OnceValue(func() tokenPatterns {
	return tokenPatterns{
		named: regexp.MustCompile(`(?i)(` + secretName + `(?:[_-]\w+)*["']?(?:\s*[=:]\s*|\s+)["']?|\b(?:bearer|basic)\s+)([\w+/=.~-]{8,})`),
		// Not one that a script fills in.
		password: regexp.MustCompile(`(://[^/@\s:]*:)[^/@\s${%]+@`),
	}
})

// Tokens redacts what is plainly a token. Unlike Text it leaves prose and code
// working, and is quick enough for whole files.
func Tokens(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if strings.Contains(line, "@") && strings.Contains(line, "://") {
			line = compiledTokens().password.ReplaceAllString(line, "${1}"+Mark+"@")
		}
		if hasRandomRun(line) {
			line = redactWhere(compiled().token, line, LooksRandom)
			line = redactNamed(line, func(value string) bool { return len(value) >= shortestToken && LooksRandom(value) })
		}
		out.WriteString(line)
	}
	return out.String()
}

// Setting is Tokens for one value of a settings file, where a doubtful part goes too.
func Setting(value string) string {
	value = redactNamed(Tokens(value), func(value string) bool { return strings.ContainsAny(value, "0123456789") })
	return redactWhere(compiled().run, value, LooksRandom)
}

func redactWhere(pattern *regexp.Regexp, s string, secret func(string) bool) string {
	return pattern.ReplaceAllStringFunc(s, func(match string) string {
		if secret(match) {
			return Mark
		}
		return match
	})
}

func redactNamed(s string, secret func(value string) bool) string {
	named := compiledTokens().named
	return named.ReplaceAllStringFunc(s, func(match string) string {
		if parts := named.FindStringSubmatch(match); parts != nil && secret(parts[2]) {
			return parts[1] + Mark
		}
		return match
	})
}

func hasRandomRun(line string) bool {
	for run := range strings.FieldsFuncSeq(line, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_+/.-", r)
	}) {
		if len(run) >= shortestToken && LooksRandom(run) {
			return true
		}
	}
	return false
}
