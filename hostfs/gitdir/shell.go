package gitdir

import "strings"

// word is one word of a shell command line, with its quotes removed.
type word struct {
	text string
	// first says that it starts a command.
	first bool
}

// shellWords splits a command line as sh would, and expands nothing. Operators
// and the brackets of a substitution end a word and start a command.
func shellWords(line string) (words []word) {
	var (
		text           []byte
		quote          byte
		started, later bool
	)
	end := func() {
		if started {
			words, later = append(words, word{string(text), !later}), true
		}
		text, started = nil, false
	}
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == quote:
			quote = 0
		case c == '\\' && i+1 < len(line) && (quote == 0 || quote == '"' && strings.IndexByte("$`\"\\\n", line[i+1]) >= 0):
			if i++; line[i] != '\n' {
				text, started = append(text, line[i]), true
			}
		case quote != 0:
			text = append(text, c)
		case c == '"' || c == '\'':
			quote, started = c, true
		case c == ' ' || c == '\t':
			end()
		case c == '<' || c == '>':
			end()
			later = true
			// The & of 2>&1 starts no command.
			if strings.HasPrefix(line[i+1:], "&") {
				i++
			}
		case strings.IndexByte(";&|()`\n", c) >= 0:
			end()
			later = false
		default:
			text, started = append(text, c), true
		}
	}
	end()
	return words
}
