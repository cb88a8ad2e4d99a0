package checkpoint

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"realm/hostfs"
	"realm/spec"
)

// world is a workspace with its history.
type world struct {
	*History
	t         *testing.T
	base, dir string
	policy    spec.Policy
	sessions  int
	hook      atomic.Pointer[func() error]
}

// beforeWrite has hook run before each change to a disk. It may be nil.
func (w *world) beforeWrite(hook func() error) { w.hook.Store(&hook) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWorld(t *testing.T, script string) *world {
	t.Helper()
	w := worldAt(t, t.TempDir())
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwX", w.base).Run() })
	must(t, os.Mkdir(w.dir, 0o755))
	w.host(script)
	w.reopen()
	return w
}

func worldAt(t *testing.T, base string) *world {
	w := &world{t: t, base: base, dir: base + "/work", policy: spec.DefaultPolicy()}
	t.Cleanup(w.end)
	return w
}

func (w *world) end() {
	if w.History != nil {
		must(w.t, w.Close())
		must(w.t, w.roots.Work.Close())
		w.History = nil
	}
}

// reopen starts a new session.
func (w *world) reopen() {
	w.t.Helper()
	w.end()
	workspace, err := hostfs.Bind(w.dir)
	must(w.t, err)
	must(w.t, os.MkdirAll(w.base+"/temp", 0o700))
	must(w.t, workspace.KeepJournal(w.base+"/temp/"))
	w.sessions++
	w.History, err = Open(workspace, Options{
		Dir: w.base + "/store", Session: fmt.Sprint(os.Getpid(), "-", w.sessions), Policy: w.policy.Checkpoints, Rules: spec.NewRules(&w.policy),
		step: func() error {
			if hook := w.hook.Load(); hook != nil && *hook != nil {
				return (*hook)()
			}
			return nil
		},
	})
	must(w.t, err)
}

func (w *world) host(script string) string {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = w.dir, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.base,
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (w *world) during(call Call, do func()) Outcome {
	w.t.Helper()
	span, _, err := w.BeginUngated(w.t.Context(), Origin{Call: call}, nil)
	must(w.t, err)
	do()
	outcome, err := span.End(nil)
	must(w.t, err)
	return outcome
}

func (w *world) call(script string) Outcome {
	w.t.Helper()
	return w.during(Call{Summary: script}, func() { w.host(script) })
}

func (w *world) undo(r Request) *Plan {
	w.t.Helper()
	plan, err := w.Undo(w.t.Context(), r)
	must(w.t, err)
	return plan
}

// refused also requires that nothing has changed.
func (w *world) refused(r Request, code spec.Code) *Plan {
	w.t.Helper()
	before := w.state()
	plan, err := w.Undo(w.t.Context(), r)
	if spec.CodeOf(err) != code {
		w.t.Fatalf("want %s, got %v", code, err)
	}
	w.is(before)
	return plan
}

func (w *world) prints(script, want string) {
	w.t.Helper()
	if got := w.host(script); got != want {
		w.t.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

func (w *world) listed() []Record {
	w.t.Helper()
	listing, err := w.List(nil)
	must(w.t, err)
	return listing.Records
}

func (w *world) last() *Record {
	records := w.listed()
	return &records[len(records)-1]
}

func (w *world) causes() string {
	var causes []string
	for _, r := range w.listed() {
		causes = append(causes, string(r.Cause))
	}
	return strings.Join(causes, " ")
}

func (w *world) state() map[string]string { return stateOf(w.t, w.dir) }

// stateOf reads a tree with none of the package's own code.
func stateOf(t *testing.T, dir string) map[string]string {
	state := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = fmt.Sprintf("%x", sha256.Sum256(data))
		}
		state[path[len(dir)+1:]] = info.Mode().String() + " " + content
		return nil
	}))
	return state
}

func (w *world) is(want map[string]string) {
	w.t.Helper()
	sameState(w.t, w.state(), want)
}

func sameState(t *testing.T, got, want map[string]string) {
	t.Helper()
	for _, path := range slices.Concat(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
		if got[path] != want[path] {
			t.Fatalf("%q is %q, want %q", path, got[path], want[path])
		}
	}
}

func (w *world) diff(r DiffRequest) (*Diff, string) {
	w.t.Helper()
	var patch strings.Builder
	r.Patch = &patch
	d, err := w.Diff(w.t.Context(), r)
	must(w.t, err)
	return d, patch.String()
}

// Undo plans and runs at once.
func (w *world) Undo(ctx context.Context, r Request) (*Plan, error) {
	u, err := w.PlanUndo(ctx, r)
	plan := u.Plan()
	if err == nil && u.Acts() {
		plan, err = u.Run(ctx)
	}
	u.Close()
	return plan, err
}
