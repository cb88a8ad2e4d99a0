package agent

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"realm/internal/redact"
)

var (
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

func namesSecret(name string) bool {
	return name == "access" || name == "refresh" || redact.NamesSecret(name)
}

// harmless holds for a switch, a small number, or the name of a variable, as under env_key.
func harmless(name, value string) bool {
	_, notNumber := strconv.ParseUint(value, 10, 20)
	return value == "" || value == "true" || value == "false" || notNumber == nil && !slices.Contains(redact.Words(name), "password") ||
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
		inHeaders := redact.EndsIn(parent, "headers") && !strings.HasPrefix(parent, "env_") || redact.EndsIn(name, "headers")
		switch {
		case harmless(name, v):
			return v
		case namesSecret(name) || inHeaders:
			return nil
		case redact.EndsIn(name, idWords...):
			return aroundKnown(v, known, redact.Tokens)
		}
		return aroundKnown(v, known, redact.Setting)
	}
	return value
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
