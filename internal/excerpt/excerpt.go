// Package excerpt shortens text between its characters.
package excerpt

import (
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"unicode/utf8"
)

// Start returns at most the first n bytes of s, less a last character that is not whole.
func Start(s string, n int) string {
	s = s[:min(n, len(s))]
	for i := len(s) - 1; i >= max(0, len(s)-utf8.UTFMax); i-- {
		if utf8.RuneStart(s[i]) && !utf8.FullRuneInString(s[i:]) {
			return s[:i]
		}
	}
	return s
}

// End returns at most the last n bytes of s, less a first character that is not whole.
func End(s string, n int) string {
	s = s[max(0, len(s)-n):]
	for i := 1; i < utf8.UTFMax && s != "" && !utf8.RuneStart(s[0]); i++ {
		s = s[1:]
	}
	return s
}

// Line returns s if it has at most n bytes, and otherwise its start and an ellipsis.
func Line(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return Start(s, n) + "…"
}

// Join returns the two ends of a text of total bytes, and between them how much is missing.
func Join(head, tail string, total int64) string {
	head, tail = Start(head, len(head)), End(tail, len(tail))
	return fmt.Sprintf("%s\n[… %d bytes omitted …]\n%s", head, total-int64(len(head)+len(tail)), tail)
}

var gap = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\n\[… (\d{1,18}) bytes omitted …\]\n`) })

// Ends keeps n bytes of s, half from each end. If Join made s, the count of
// what is missing stays right.
func Ends(s string, n int) string {
	if len(s) <= n {
		return s
	}
	head, tail, total := s, s, int64(len(s))
	if at := gap().FindStringSubmatchIndex(s); at != nil {
		omitted, _ := strconv.ParseInt(s[at[2]:at[3]], 10, 64)
		head, tail = s[:at[0]], s[at[1]:]
		total = int64(len(head)+len(tail)) + omitted
	}
	return Join(Start(head, n/2), End(tail, n/2), total)
}
