package redact

import (
	"slices"
	"strings"
	"unicode"
)

var (
	secretWords = []string{"token", "secret", "password", "passwd", "passphrase", "key", "apikey", "pat", "credential", "credentials", "auth", "authorization", "cookie", "bearer"}
	// A name that ends in one of these says something about a secret, and holds none.
	aboutWords = []string{"type", "mode", "url", "helper", "file", "path", "dir", "name", "var", "store", "method", "provider"}
	// Variables run words together, as PGPASSWORD and NGROK_AUTHTOKEN do.
	secretEndings = []string{"token", "secret", "password", "passwd", "apikey", "accesskey", "secretkey", "privatekey", "authkey"}
	// Earlier in a name these mean something else, as in passThrough.
	lastWords = []string{"pass", "pgpass", "pw", "pwd", "keys", "apikeys", "tokens", "secrets", "passwords", "creds"}
)

// Words splits apiKey, API_KEY and --api-key alike, into lower case.
func Words(name string) []string {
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

// EndsIn reports whether a name's last word is one of endings.
func EndsIn(name string, endings ...string) bool {
	all := Words(name)
	return len(all) > 0 && slices.Contains(endings, all[len(all)-1])
}

// HasWord reports whether any of a name's words is one of these.
func HasWord(name string, words ...string) bool {
	return slices.ContainsFunc(Words(name), func(word string) bool { return slices.Contains(words, word) })
}

// NamesSecret reports whether a setting's name says that its value is a secret.
func NamesSecret(name string) bool {
	if EndsIn(name, aboutWords...) || name == "PWD" {
		return false
	}
	return EndsIn(name, lastWords...) || HasWord(name, secretWords...) || slices.ContainsFunc(Words(name), func(word string) bool {
		return slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(word, ending) })
	})
}
