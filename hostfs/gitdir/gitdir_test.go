package gitdir

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type folder string

func (f folder) Open(name string) (*os.File, error) { return os.Open(filepath.Join(string(f), name)) }

func (f folder) List(name string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(string(f), name))
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

// recentGit returns the folder of a git that knows reftables.
func recentGit(t testing.TB) string {
	dir := cmp.Or(os.Getenv("REALM_RECENT_GIT"), "../../.cache/git") + "/bin"
	dir, _ = filepath.Abs(dir)
	if _, err := os.Stat(dir + "/git"); err != nil {
		t.Fatalf("%v: run hack/setup.sh test, or set REALM_RECENT_GIT to the prefix of git 2.45 or later", err)
	}
	return dir
}

func shell(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", `git() { command git -c user.name=t -c user.email=t@example.com -c init.defaultBranch=main -c maintenance.auto=false "$@"; }; `+script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + recentGit(t) + ":" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s%s", script, err, out, &stderr)
	}
	return string(out)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, pattern string) []byte {
	t.Helper()
	names, _ := filepath.Glob(pattern)
	if len(names) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	data, err := os.ReadFile(names[0])
	must(t, err)
	return data
}

func TestIsGitDir(t *testing.T) {
	for text, want := range map[string]bool{
		".git": true, "x HEAD commondir": true, "x HEAD objects refs": true, "x objects refs worktrees": true,
		"x.git": false, "x objects refs": false, "x HEAD refs": false, "x HEAD objects": false, "x commondir objects": false,
	} {
		words := strings.Fields(text)
		if IsGitDir(words[0], func(entry string) bool { return slices.Contains(words[1:], entry) }) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}
