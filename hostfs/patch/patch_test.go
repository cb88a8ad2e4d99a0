package patch

import (
	"fmt"
	"strings"
	"testing"
)

func TestScatteredEditsGiveOneHunkEach(t *testing.T) {
	var before, after, text strings.Builder
	for i := 1; i <= 20000; i++ {
		fmt.Fprintln(&before, i)
		if i%100 == 0 {
			after.WriteString("edited ")
		}
		fmt.Fprintln(&after, i)
	}
	a, b := Side{0o100644, []byte(before.String())}, Side{0o100644, []byte(after.String())}
	written, err := Write(&text, "table", a, b)
	counted, _ := Write(nil, "table", a, b)
	if want := (Stat{Insertions: 200, Deletions: 200}); err != nil || written != want || counted != want {
		t.Errorf("wrote %+v and counted %+v: %v", written, counted, err)
	}
	// Git's has 1,801.
	if n := strings.Count(text.String(), "\n"); n > 1801 {
		t.Errorf("%d lines", n)
	}
}
