package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// shortestToken is below what any provider issues.
const shortestToken = 16

type tokenPatterns struct{ named, password, assigned, header, variable, digits, word *regexp.Regexp }

var compiledTokens = sync.OnceValue(func() tokenPatterns {
	// Not a value that a script fills in, a path or a glob.
	const literal = `[^\s"'\x60$%{(*/~\\<\[=&;-]`
	return tokenPatterns{
		// The last group opens a call, an index or a type's arguments, which <br> does not.
		named:    regexp.MustCompile(`(?i)(` + secretName + `(?:[_-]\w+)*["']?(?:\s*[=:]\s*|\s+)["']?|\b(?:bearer|basic)\s+)([\w+/=.~-]{8,})([(\[]|<(?:[ac-z]|b[^r]))?`),
		password: regexp.MustCompile(`(://[^/@\s:"\x60]*:)(?:[^/@\s"'\x60${%]|%[[:xdigit:]]{2})[^/@\s"\x60{]*@`),
		// Each of these has two groups: a name, and its value.
		assigned: regexp.MustCompile(`([\w-]+=["']?|--[\w-]+ +["']?)(` + literal + `[^\s"'&;]*)`),
		header:   regexp.MustCompile(`((?:^|["'=])[\w-]+: *(?:(?i:bearer|basic|token) +)?)(` + literal + `[^"'\n]*)`),
		variable: regexp.MustCompile(`\b([A-Z][A-Z\d_]*)(?:=["']?|["'\]]* *[=:,] *["'])(` + literal + `[^\s"']{3,})`),
		digits:   regexp.MustCompile(`\d+`),
		word:     regexp.MustCompile(`[A-Za-z][a-z]+`),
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
			line = redactNamed(line, func(value string) bool { return LooksRandom(value) && !isIdentifier(value) })
		}
		out.WriteString(line)
	}
	return out.String()
}

// Setting is Tokens for one value of a settings file, where a doubtful part goes too.
func Setting(value string) string {
	p := compiledTokens()
	value = redactByName(p.assigned, redactByName(p.header, Tokens(value)))
	value = redactNamed(value, func(value string) bool { return strings.ContainsAny(value, "0123456789") })
	return redactWhere(compiled().run, value, LooksRandom)
}

// InScript reports whether a script has a token, or spells out the value of a
// variable whose name speaks of a secret.
func InScript(text string) bool {
	return Tokens(text) != text || slices.ContainsFunc(compiledTokens().variable.FindAllStringSubmatch(text, -1), func(m []string) bool {
		return NamesSecret(m[1]) && !isSwitch(m[2])
	})
}

// isSwitch holds for what sets a limit or an option, as in MAX_TOKENS=4096.
func isSwitch(value string) bool {
	return value == "true" || value == "false" || len(value) <= 6 && strings.Trim(value, "0123456789") == ""
}

// isIdentifier tells base64.b64decode from a token: between its dots, each part
// is short, or made of words and at most two numbers.
func isIdentifier(value string) bool {
	p := compiledTokens()
	for part := range strings.SplitSeq(value, ".") {
		words := p.word.FindAllString(part, -1)
		letters := len(strings.Join(words, ""))
		stray := len(p.digits.ReplaceAllString(part, "")) - strings.Count(part, "_") - letters
		if len(part) >= shortestToken && (stray > 1 || len(words) < 2 || letters < 3*len(words) || len(p.digits.FindAllString(part, 3)) > 2) {
			return false
		}
	}
	return true
}

// redactByName goes by the name alone, since a password may be a plain word.
func redactByName(pattern *regexp.Regexp, s string) string {
	return pattern.ReplaceAllStringFunc(s, func(match string) string {
		parts := pattern.FindStringSubmatch(match)
		name, _, _ := strings.Cut(parts[1], ":")
		// As in "Bearer ${TOKEN}".
		filledIn := strings.Contains(parts[2], " $") || strings.Contains(parts[2], " {")
		if NamesSecret(name) && !isSwitch(parts[2]) && !filledIn {
			return parts[1] + Mark
		}
		// The value may be an assignment itself, as in --env=DB_PASS=word.
		return parts[1] + redactByName(pattern, parts[2])
	})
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
		if parts := named.FindStringSubmatch(match); parts != nil && parts[3] == "" && secret(parts[2]) {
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
