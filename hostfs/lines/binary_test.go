package lines

import (
	"strings"
	"testing"
)

func TestBinaryLooksOnlyAtTheStart(t *testing.T) {
	for before, want := range map[int]bool{0: true, 7999: true, 8000: false} {
		if got := Binary([]byte(strings.Repeat("\xff", before) + "\x00")); got != want {
			t.Errorf("a NUL after %d bytes: got %v", before, got)
		}
	}
}
