// Package dotenv makes the file that commands see in place of a .env file: the
// same names, and no secret. Nothing of the original gets into it but the names
// and the values that were judged fit.
package dotenv

import (
	"regexp"
	"strings"
	"sync"
	"unicode"

	"realm/internal/redact"
)

// assignment is one variable, as the file spells it.
type assignment struct {
	name string
	// head is all before the value, such as "export NAME = ".
	head string
	// quote is empty for a bare value, and value is without it.
	quote, value string
	// doubtful says that libraries differ on where the value ends.
	doubtful bool
}

// head matches the spellings of Node's, Python's, Ruby's, Go's, Rust's and PHP's
// libraries, of Compose, and of a shell that sources the file.
var head = sync.OnceValue(func() *regexp.Regexp {
	const name = `[\pL\pN_][\pL\pN_.-]*`
	return regexp.MustCompile(`^(?:(?:export|declare -x)[ \t]+)?(` + name + `|'` + name + `'|"` + name + `")[ \t]*[=:][ \t]*`)
})

// maxNameBytes is above any name that a person types.
const maxNameBytes = 128

// parse drops comments, bare words and lines that are no assignment.
func parse(text string) (found []assignment) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	// adrift says that the line before may be part of a key that was pasted without quotes.
	for adrift, inPEM := false, false; text != ""; {
		text = strings.TrimLeft(text, " \t")
		line, rest, _ := strings.Cut(text, "\n")
		a, after, ok := cutAssignment(text, len(line))
		switch {
		case ok && !inPEM && !isFragment(a, adrift):
			found, rest = append(found, a), after
			adrift = a.doubtful || a.quote == "" && len(a.value) >= 64
			inPEM = (a.quote == "" || a.doubtful) && opensPEM(line, rest)
		case inPEM:
			inPEM = !strings.Contains(line, "-----END")
		default:
			adrift, inPEM = line != "" && line[0] != '#', !strings.HasPrefix(line, "#") && opensPEM(line, rest)
		}
		text = rest
	}
	return found
}

func opensPEM(line, rest string) bool {
	return strings.Contains(line, "-----BEGIN") && !strings.Contains(line, "-----END") && strings.Contains(rest, "-----END")
}

// isFragment reports whether a name may be a piece of a secret: the last line of
// base64 ends in =, and user:password has the other separator.
func isFragment(a assignment, adrift bool) bool {
	padding := strings.Trim(a.value, `="'`) == "" && a.quote == "" && strings.HasSuffix(a.head, a.name+"=")
	shouted := !strings.ContainsFunc(a.name, unicode.IsLower)
	switch {
	case len(a.name) > maxNameBytes, strings.HasSuffix(a.head, ":") && !shouted:
		return true
	case padding && !strings.Contains(a.name, "_") && (adrift || a.value != ""):
		return true
	}
	for part := range strings.FieldsFuncSeq(a.name, func(r rune) bool { return strings.ContainsRune("_.-", r) }) {
		if len(part) >= 20 && redact.LooksRandom(part) {
			return true
		}
	}
	return false
}

// cutAssignment reads the one that text starts with, whose first line ends at eol.
func cutAssignment(text string, eol int) (a assignment, rest string, ok bool) {
	match := head().FindStringSubmatch(text[:eol])
	if match == nil {
		return a, "", false
	}
	a.head, a.name, text = match[0], strings.Trim(match[1], `'"`), text[len(match[0]):]
	if end := closingQuote(text); end > 0 {
		a.quote, a.value = text[:1], text[1:end]
		trailing, rest, _ := strings.Cut(text[end+1:], "\n")
		trailing = strings.TrimLeft(trailing, " \t")
		a.doubtful = trailing != "" && trailing[0] != '#'
		return a, rest, true
	}
	a.value, rest, _ = strings.Cut(text, "\n")
	a.doubtful = strings.IndexAny(a.value, "'\"`") == 0
	for line := a.value; strings.HasSuffix(line, `\`); a.doubtful = true {
		line, rest, _ = strings.Cut(rest, "\n")
	}
	// The head ends with any space that came before the value.
	last := len(a.head) - 1
	spaced := strings.ReplaceAll(a.head[last:]+a.value, "\t", " ")
	if comment := strings.Index(spaced, " #"); comment >= 0 {
		a.value = a.value[:comment]
	}
	a.value = strings.TrimRight(a.value, " \t")
	return a, rest, true
}

// closingQuote returns 0 unless text starts with a quote that is closed.
func closingQuote(text string) int {
	if strings.IndexAny(text[:min(1, len(text))], "'\"`") != 0 {
		return 0
	}
	endsLine := func(i int) bool {
		rest := strings.TrimLeft(text[i+1:], " \t")
		return rest == "" || rest[0] == '\n' || rest[0] == '#'
	}
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == text[0]:
			return i
		// Only some libraries let a backslash escape a quote. Where the next line is an
		// assignment, as after "C:\dir\", those that do not have it right.
		case text[i] == '\\' && i+1 < len(text) && (text[i+1] != text[0] || !endsLine(i+1) || !startsAssignment(text[i:])):
			i++
		}
	}
	return 0
}

// startsAssignment reports whether the next line that holds anything does, or there is none.
func startsAssignment(text string) bool {
	_, rest, _ := strings.Cut(text, "\n")
	rest = strings.TrimLeft(rest, " \t\n")
	match := head().FindStringSubmatch(rest)
	return rest == "" || rest[0] == '#' || match != nil && strings.Contains(match[0], "=")
}
