package acp

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTerminalKeepsWholeCharactersOfTheEnd(t *testing.T) {
	text := strings.Repeat("aé世🌍", 6)
	for limit := range 24 {
		term := &terminal{limit: limit}
		for n := 1; n <= len(text); n++ {
			_, _ = term.Write([]byte{text[n-1]})
			whole := strings.ToValidUTF8(text[:n], "")
			got := term.output()
			lost := min(n, limit) - len(got.Output)
			if !utf8.ValidString(got.Output) || !strings.HasSuffix(whole, got.Output) || lost < 0 || lost > 6 || got.Truncated != (n > limit) {
				t.Fatalf("limit %d, after %q: %+v", limit, text[:n], got)
			}
		}
	}
}

func TestFenceOutlastsTheText(t *testing.T) {
	if got, want := fenced("a\n````\n![x](y)"), "`````\na\n````\n![x](y)\n`````\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
