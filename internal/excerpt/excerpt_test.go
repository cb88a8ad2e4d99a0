package excerpt

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCutsFallBetweenCharacters(t *testing.T) {
	const text = "aé€😀€éa😀😀"
	for n := range len(text) + 1 {
		start, end := Start(text, n), End(text, n)
		for _, kept := range []string{start, end} {
			if !utf8.ValidString(kept) || len(kept) > n || len(kept) <= n-utf8.UTFMax {
				t.Errorf("%d bytes gave %q", n, kept)
			}
		}
		if !strings.HasPrefix(text, start) || !strings.HasSuffix(text, end) {
			t.Errorf("%d bytes gave %q and %q", n, start, end)
		}
	}
}

func TestSecondCutKeepsTheCount(t *testing.T) {
	text := strings.Repeat("€", 1000)
	if got, want := Ends(Ends(text, 200), 14), "€€\n[… 2988 bytes omitted …]\n€€"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
