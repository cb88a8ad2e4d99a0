package fork

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/gitdir"
	"realm/spec"
)

// namedRules are the built-in rules, as far as names decide them.
type namedRules struct{ hostfs.RuleJudge }

func (namedRules) StandIn(string) []byte           { return nil }
func (namedRules) CatchUp()                        {}
func (namedRules) Bring(string, []gitdir.ID) error { return nil }

func (r namedRules) Withholds(path string, st *unix.Stat_t) bool {
	return r.MayRead(hostfs.Object{Path: path, Stat: st, Head: func() []byte { return nil }}) != nil
}

func (r namedRules) MayMake(path, _ string) error {
	return r.MayWrite(hostfs.Object{Path: path, Head: func() []byte { return nil }})
}

// world is a workspace and one fork of it. Its scripts are the test's own, so git may run on both.
type world struct {
	*testing.T
	origin Origin
	at     Location
}

// newWorld forks what script makes in an empty workspace.
func newWorld(t *testing.T, script string) *world {
	t.Helper()
	w := emptyWorld(t)
	w.user(script)
	w.fork()
	return w
}

func emptyWorld(t *testing.T) *world {
	base := spec.Resolve(t.TempDir())
	w := &world{T: t, at: Location{Name: "try", Dir: base + "/fork", Tree: base + "/fork/tree"}}
	w.must(os.Mkdir(base+"/project", 0o755))
	workspace, err := hostfs.Bind(base + "/project")
	w.must(err)
	t.Cleanup(func() { workspace.Close() })
	w.origin = Origin{Workspace: workspace, Rules: namedRules{hostfs.RuleJudge{Rules: spec.NewRules(new(spec.DefaultPolicy()))}}}
	return w
}

func (w *world) fork() {
	w.Helper()
	w.must(os.Mkdir(w.at.Dir, 0o700))
	_, err := Create(w.Context(), w.at, w.origin, Options{Share: true})
	w.must(err)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// try runs a script with a git that knows reftables.
func (w *world) try(dir, script string) (string, error) {
	recent, _ := filepath.Abs(cmp.Or(os.Getenv("REALM_RECENT_GIT"), "../../.cache/git"))
	cmd := exec.Command("sh", "-ec", `umask 022
		git() { command git -c user.name=t -c user.email=t@example.com -c init.defaultBranch=main -c maintenance.auto=false -c protocol.file.allow=always "$@"; }
		commit() { git add -A; git commit -qm "${1:-work}" --allow-empty; }
		`+script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + recent + "/bin:" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C"}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (w *world) run(dir, script string) string {
	w.Helper()
	out, err := w.try(dir, script)
	if err != nil {
		w.Fatalf("%s: %v: %s", script, err, out)
	}
	return out
}

func (w *world) user(script string) string {
	w.Helper()
	return w.run(w.origin.Workspace.Root(), script)
}
func (w *world) agent(script string) string { w.Helper(); return w.run(w.at.Tree, script) }

func (w *world) prints(script, want string) {
	w.Helper()
	if got := w.user(script); got != want {
		w.Fatalf("%s prints %q, want %q", script, got, want)
	}
}

// listing describes all of a tree but its git folders.
const listing = `find . -name .git -prune -o -printf '%p %M %l\n' -type f -exec cksum {} \; | sort`

func (w *world) open() *Fork {
	w.Helper()
	f, err := Open(w.at, w.origin)
	w.must(err)
	w.Cleanup(f.Close)
	return f
}

func atOnce(do func() error) error { return do() }

func (w *world) accept(r Request) (*Plan, error) {
	w.Helper()
	f := w.open()
	p, err := f.Plan(w.Context(), r)
	if err != nil {
		return nil, err
	}
	return p, f.Apply(w.Context(), p, nil, atOnce)
}

func (w *world) accepts(r Request) *Plan {
	w.Helper()
	p, err := w.accept(r)
	w.must(err)
	return p
}

// refuses also requires that the workspace stays as it is.
func (w *world) refuses(r Request, code spec.Code, says string) *Plan {
	w.Helper()
	const all = "find . -printf '%p %M %l %s\n' | sort"
	before := w.user(all)
	p, err := w.accept(r)
	if spec.CodeOf(err) != code || !strings.Contains(err.Error(), says) {
		w.Fatalf("the accept gave %v, want %s with %q", err, code, says)
	}
	w.prints(all, before)
	return p
}

// pending requires that these paths, and no others, hold unaccepted work.
func (w *world) pending(want ...string) *Status {
	w.Helper()
	s, err := w.open().Status(w.Context())
	w.must(err)
	var got []string
	for _, c := range s.Pending {
		got = append(got, c.Path)
	}
	for _, n := range s.LeftOut {
		got = append(got, n.Path)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		w.Fatalf("pending: %q, want %q; left out: %v", got, want, s.LeftOut)
	}
	return s
}

func only(paths ...string) Request { return Request{Selection: Selection{Paths: paths}} }
