package agent

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"realm/shim/internal/audit"
)

var (
	secretWords = []string{"token", "secret", "password", "passwd", "passphrase", "key", "apikey", "pat", "credential", "credentials", "auth", "authorization", "cookie", "bearer"}
	// A name that ends in one of these says something about a secret, and holds none.
	aboutWords = []string{"type", "mode", "url", "helper", "file", "path", "dir", "name", "var", "store", "method", "provider"}
	// An id looks like a token, and tells the server whose login it is.
	idWords = []string{"id", "uuid"}

	reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:\$(\w+)|\$\{(\w+)\}|\{env:(\w+)\})$`) })
)

// referenced returns the variable that text stands for, as agents spell that, or "".
func referenced(text string) string {
	if names := reference().FindStringSubmatch(text); names != nil {
		return strings.Join(names[1:], "")
	}
	return ""
}

// words splits apiKey, API_KEY and --api-key alike.
func words(name string) []string {
	var spaced strings.Builder
	last := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		last = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

func endsIn(name string, endings []string) bool {
	all := words(name)
	return len(all) > 0 && slices.Contains(endings, all[len(all)-1])
}

func namesSecret(name string) bool {
	return name == "access" || name == "refresh" ||
		!endsIn(name, aboutWords) && slices.ContainsFunc(words(name), func(word string) bool { return slices.Contains(secretWords, word) })
}

// harmless holds for a switch, a small number, or the name of a variable, as under env_key.
func harmless(name, value string) bool {
	_, notNumber := strconv.ParseUint(value, 10, 20)
	return value == "" || value == "true" || value == "false" || notNumber == nil && !slices.Contains(words(name), "password") ||
		referenced(strings.TrimPrefix(value, "Bearer ")) != "" || name == "env_key"
}

// scrub returns a copy of a settings value without its secrets, or nil if it is
// one. name is its key, and parent that of the object which holds it. known
// replaces the keys that were found, and the paths that differ inside.
func scrub(value any, parent, name string, known *strings.Replacer) any {
	switch v := value.(type) {
	case document:
		object := document{}
		for key, member := range v {
			if kept := scrub(member, name, key, known); kept != nil || member == nil {
				object[key] = kept
			}
		}
		return object
	case []any:
		list, flag := []any{}, name
		for _, item := range v {
			if kept := scrub(item, parent, flag, known); kept != nil {
				list = append(list, kept)
			} else if flag != name {
				// The flag before it still needs its value.
				list = append(list, "")
			}
			if text, _ := item.(string); strings.HasPrefix(text, "--") && !strings.Contains(text, "=") {
				flag = text
			} else {
				flag = name
			}
		}
		return list
	case string:
		inHeaders := endsIn(parent, []string{"headers"}) && !strings.HasPrefix(parent, "env_") || endsIn(name, []string{"headers"})
		switch {
		case harmless(name, v):
			return v
		case namesSecret(name) || inHeaders:
			return nil
		case endsIn(name, idWords):
			return aroundKnown(v, known, audit.Tokens)
		}
		return aroundKnown(v, known, audit.Setting)
	}
	return value
}

// fence is put around what known replaces. No text of a settings file holds it.
const fence = "\x00"

// aroundKnown redacts all but the replacements, which look like tokens themselves.
func aroundKnown(text string, known *strings.Replacer, redact func(string) string) string {
	pieces := strings.Split(known.Replace(text), fence)
	for i := 0; i < len(pieces); i += 2 {
		pieces[i] = redact(pieces[i])
	}
	return strings.Join(pieces, "")
}
