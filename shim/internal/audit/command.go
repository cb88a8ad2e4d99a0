package audit

import (
	"path"
	"slices"
	"strings"

	"realm/internal/redact"
)

// maxOpeningBytes of a command are looked at. A person is shown far less.
const maxOpeningBytes = 2048

// Opening returns a copy of the start of argv, which is all that Command reads.
func Opening(argv []string) (start []string) {
	room := maxOpeningBytes
	for _, arg := range argv {
		if room <= 0 {
			break
		}
		start, room = append(start, strings.Clone(arg[:min(len(arg), room)])), room-len(arg)-1
	}
	return start
}

// redactWords redacts one line. redact.Text takes all that follows SECRET= for the
// value, and would so hide the command after it. An unquoted assignment ends with its
// word, so it is redacted alone.
func redactWords(words []string) string {
	name, value, _ := strings.Cut(words[0], "=")
	if len(words) > 1 && value != "" && !strings.ContainsAny(words[0], "\"'`(\\") && name == strings.ToUpper(name) {
		return redact.Text(words[0]) + " " + redactWords(words[1:])
	}
	return redact.Text(strings.Join(words, " "))
}

// Command returns a command's text for a person to read, on one line, with
// secret-shaped values redacted. Unlike Argv it shows a script, up to its first
// here-document, which is content.
func Command(argv []string) string {
	var shown []string
	var previous string
	passwordFlag := false
	for _, arg := range Opening(argv) {
		var lines []string
		for line := range strings.Lines(arg) {
			words := strings.Fields(line)
			for i, word := range words {
				bare := strings.Trim(word, `"'`)
				if redact.TakesSecret(previous, bare) {
					// A quoted value may have any number of words.
					if words[i] = redact.Mark; bare != word || len(argv) > 1 && i == 0 {
						words, previous = words[:i+1], ""
						break
					}
				} else if passwordFlag && (previous == "-p" || len(word) > 2 && strings.HasPrefix(word, "-p")) {
					words[i] = redact.Mark
				}
				previous, passwordFlag = bare, passwordFlag || slices.Contains(takePasswordFlag, path.Base(bare))
			}
			if len(words) > 0 {
				lines = append(lines, redactWords(words))
			}
			if strings.Contains(line, "<<") {
				lines = append(lines, "…")
				break
			}
		}
		text := strings.Join(lines, "; ")
		if len(argv) > 1 && (text == "" || strings.Contains(text, " ")) {
			text = "'" + text + "'"
		}
		shown = append(shown, text)
	}
	return strings.Join(shown, " ")
}
