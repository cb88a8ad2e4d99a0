package hint

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const plainBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:@_"

// Word returns text as one word of a shell command. A command can choose a
// file's name, and the user who pastes a hint must not run what that name says.
func Word(text string) string {
	if text != "" && strings.Trim(text, plainBytes) == "" {
		return text
	}
	// A backquote would seem to end the suggested command, and a terminal is not
	// sent control characters, so such a word is spelt in octal.
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r == '`' || !strconv.IsGraphic(r) }) {
		var b strings.Builder
		for _, c := range []byte(text) {
			if strings.IndexByte(plainBytes, c) >= 0 {
				b.WriteByte(c)
			} else {
				fmt.Fprintf(&b, `\%03o`, c)
			}
		}
		return "$'" + b.String() + "'"
	}
	// A backslash goes outside the quotes too, since fish obeys it inside them.
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(text) + "'"
}

// Path is Word for a path, which it also keeps from passing for a flag or for HOST:PORT.
func Path(path string) string {
	if strings.HasPrefix(path, "-") || strings.Contains(path, ":") && !strings.Contains(path, "/") {
		path = "./" + path
	}
	return Word(path)
}
