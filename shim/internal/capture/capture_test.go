package capture

import (
	"slices"
	"strings"
	"testing"
)

func TestEndsAreTheSameHoweverTheStreamIsCut(t *testing.T) {
	head, tail := strings.Repeat("h", endBytes), strings.Repeat("t", endBytes)
	for stream, want := range map[string]string{
		"short":               "short",
		"a\xffb":              "a\uFFFDb",
		head + tail:           head + tail,
		head + "12345" + tail: head + "\n[… 5 bytes omitted …]\n" + tail,
	} {
		for _, size := range []int{7, 4096, 1 << 20} {
			var e Ends
			for piece := range slices.Chunk([]byte(stream), size) {
				_, _ = e.Write(piece)
			}
			if e.String() != want || e.Truncated() != (len(stream) > 2*endBytes) {
				t.Errorf("%d bytes in pieces of %d: got %d bytes, truncated %v", len(stream), size, len(e.String()), e.Truncated())
			}
		}
	}
}
