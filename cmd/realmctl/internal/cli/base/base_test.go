package base

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"realm/spec"
)

func TestColumnsStayAlignedAndPlain(t *testing.T) {
	got := aligned([][]string{{"ID", "WHAT", "CHANGES"}, {"1", "nothing", ""}, {"22", "a\tb", "+1"}})
	const want = "ID  WHAT     CHANGES\n1   nothing\n22  a\\tb     +1\n"
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestExitStatuses(t *testing.T) {
	for _, c := range []struct {
		err         error
		plain, runs int
	}{
		{nil, 0, 0},
		{fmt.Errorf("wrapped: %w", ExitStatus(7)), 7, 7},
		{UsageError("misused"), 2, 125},
		{errors.New("unforeseen"), 1, 125},
		{spec.Errorf(spec.ToolTimeout, "late"), 1, 124},
	} {
		if plain, runs := new(App).Finish(c.err, "realmctl", false), new(App).Finish(c.err, "realmctl", true); plain != c.plain || runs != c.runs {
			t.Errorf("%v: got %d and %d", c.err, plain, runs)
		}
	}
}

func TestPathsAreReadAsAShellWould(t *testing.T) {
	top := spec.Resolve(t.TempDir())
	workspace := top + "/app"
	if err := errors.Join(os.MkdirAll(workspace+"/src", 0o755), os.Symlink("app", top+"/link")); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{workspace, "a.go", "a.go"},
		{workspace + "/src", "a.go", "src/a.go"},
		{top + "/link/src", "l/../a.go", "src/l/../a.go"},
		{top, "a.go", "a.go"},
		{top, top + "/link/a.go", workspace + "/a.go"},
		{top, top + "/linked", top + "/linked"},
	} {
		t.Chdir(c[0])
		if got := ToolPath(c[1], workspace); got != c[2] {
			t.Errorf("%s in %s: got %s, want %s", c[1], c[0], got, c[2])
		}
	}
	for _, bad := range []string{"", "\xff"} {
		if paths, err := ToolPaths([]string{"a.go", bad}, workspace); err == nil {
			t.Errorf("%q was taken for %q", bad, paths)
		}
	}
}
