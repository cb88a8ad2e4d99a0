package agent

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"realm/internal/redact"
)

var (
	// A value with one of these words in its name looks like a token, but is kept: it tells
	// the server whose login it is.
	idWords = []string{"id", "uuid"}
	// An object whose name ends in one of these holds secrets under any name.
	vaultWords = []string{"secret", "secrets", "credential", "credentials", "creds", "passwords", "keys", "tokens"}

	// filledIn is a value that the agent takes from elsewhere. A default in it could be a secret.
	filledIn = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:Bearer )?(?:\$\w+|\$\{[\w.:]+-?\}|\{(?:env|file):[^}]+\})$`)
	})

	reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:\$(\w+)|\$\{(\w+)\}|\{env:(\w+)\})$`) })
)

// referenced returns the variable that text stands for, as agents spell that, or "".
func referenced(text string) string {
	if names := reference().FindStringSubmatch(text); names != nil {
		return strings.Join(names[1:], "")
	}
	return ""
}

func namesSecret(name string) bool {
	return name == "access" || name == "refresh" || redact.NamesSecret(name)
}

// harmless holds for a switch, a small number, or the name of a variable, as
// under env_key. A password may be any number.
func harmless(name, value string, inVault bool) bool {
	_, notNumber := strconv.ParseUint(value, 10, 20)
	isPassword := inVault || strings.Contains(strings.ToLower(name), "passw") || redact.EndsIn(name, "pass", "pw", "pwd")
	return value == "" || value == "true" || value == "false" || notNumber == nil && !isPassword || filledIn().MatchString(value) || name == "env_key"
}

// position is where a value stands in a document.
type position struct {
	// name is its key, and parent that of the object which holds it.
	parent, name string
	// inVault says that an object above it is named for the secrets that it holds.
	inVault bool
}

func (p position) member(key string) position {
	return position{p.name, key, p.inVault || redact.EndsIn(p.name, vaultWords...)}
}

// scrub returns a copy of a settings value without its secrets, or nil if it is
// one. known replaces the keys that were found, and the paths that differ inside.
func scrub(value any, at position, known *strings.Replacer) any {
	switch v := value.(type) {
	case document:
		object := document{}
		for key, member := range v {
			if kept := scrub(member, at.member(key), known); kept != nil || member == nil {
				object[key] = kept
			}
		}
		return object
	case []any:
		return scrubList(v, at, known)
	case string:
		return scrubText(v, at, known)
	case json.Number, int64:
		// A number is dropped only where it may be a password. A time of expiry is a number too,
		// and its name may hold the word token.
		if namesSecret(at.name) && !harmless(at.name, "0", false) {
			return nil
		}
	}
	return value
}

// scrubList judges what follows a flag by that flag's name.
func scrubList(items []any, at position, known *strings.Replacer) []any {
	list, next := []any{}, at
	for _, item := range items {
		text, _ := item.(string)
		header, value, isHeader := strings.Cut(text, ":")
		if isHeader && (next.name == "-H" || redact.EndsIn(next.name, "header")) && !harmless(header, strings.TrimSpace(value), true) {
			list = append(list, header+": "+redact.Mark)
		} else if kept := scrub(item, next, known); kept != nil || item == nil {
			list = append(list, kept)
		} else if next != at {
			// The flag before it still needs its value.
			list = append(list, "")
		}
		if next = at; text == "-H" || strings.HasPrefix(text, "--") && !strings.Contains(text, "=") {
			next.name = text
		}
	}
	return list
}

func scrubText(text string, at position, known *strings.Replacer) any {
	inHeaders := redact.EndsIn(at.parent, "headers") && !strings.HasPrefix(at.parent, "env_") || redact.EndsIn(at.name, "headers")
	switch {
	case harmless(at.name, text, at.inVault):
		return text
	case namesSecret(at.name) || inHeaders:
		return nil
	case redact.EndsIn(at.name, idWords...):
		return aroundKnown(text, known, redact.Tokens)
	case at.inVault && at.name != "type":
		return nil
	}
	return aroundKnown(text, known, redact.Setting)
}

// fence is put around what known replaces. No text of a settings file holds it.
const fence = "\x00"

// aroundKnown redacts all but the replacements, which look like tokens themselves.
func aroundKnown(text string, known *strings.Replacer, clean func(string) string) string {
	pieces := strings.Split(known.Replace(text), fence)
	for i := 0; i < len(pieces); i += 2 {
		pieces[i] = clean(pieces[i])
	}
	return strings.Join(pieces, "")
}
