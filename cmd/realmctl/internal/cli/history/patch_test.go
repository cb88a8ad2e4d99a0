package history

import (
	"strings"
	"testing"
)

func TestAPatchIsChangedOnlyForTheEye(t *testing.T) {
	const patch = "diff --git a/p b/p\nGIT binary patch\nliteral 1\ndiff --git a/a b/a\n--- a/a\n@@ -1 +1 @@\n--\tx\n+\x1b[2J\n"
	for _, c := range []struct {
		onTerminal, colored bool
		want                string
	}{
		{false, false, patch},
		{true, false, strings.NewReplacer("GIT binary patch\nliteral 1", "Binary files differ", "\x1b", `\x1b`).Replace(patch)},
		{false, true, "\x1b[1m--- a/a\x1b[m\n\x1b[36m@@ -1 +1 @@\x1b[m\n\x1b[31m--\tx\x1b[m\n\x1b[32m+\\x1b[2J\x1b[m\n"},
	} {
		var out strings.Builder
		if err := PrintPatch(&out, strings.NewReader(patch), c.onTerminal, c.colored); err != nil || !strings.HasSuffix(out.String(), c.want) {
			t.Errorf("got %q (%v), want it to end %q", &out, err, c.want)
		}
	}
}
