package guard

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/hostfs/quarantine"
	"realm/spec"
	"realm/spec/change"
)

// fixture is a real guard on real files. It plays the container and the write gate itself.
type fixture struct {
	*Guard
	t         *testing.T
	top, root string
	policy    spec.Policy
	gated     bool
	// masks has the last kind that each path got, by its name in the workspace.
	masks    map[string]spec.Mask
	excludes string
	broken   error
	events   []Event
}

const call = 1

// newFixture runs script in a new workspace, and starts a session with one call open.
func newFixture(t *testing.T, script string, options ...func(*fixture)) *fixture {
	top := spec.Resolve(t.TempDir())
	t.Setenv("HOME", top)
	f := &fixture{t: t, top: top, root: top + "/work", policy: spec.DefaultPolicy(), gated: true}
	f.must(os.Mkdir(f.root, 0o755))
	for _, option := range options {
		option(f)
	}
	f.host(script)
	f.restart()
	return f
}

func ungatedSession(f *fixture) { f.gated = false }
func withStandIns(f *fixture)   { f.policy.EnvFiles = spec.EnvStandIn }

func (f *fixture) must(errs ...error) {
	f.t.Helper()
	if err := errors.Join(errs...); err != nil {
		f.t.Fatal(err)
	}
}

// restart ends the session, if there is one, and starts the next.
func (f *fixture) restart() {
	if f.Guard != nil {
		f.must(f.Close())
	}
	pin, err := unix.Open(f.root, unix.O_PATH|unix.O_CLOEXEC, 0)
	f.must(err)
	g, err := New(Options{
		Root: f.root, Pin: pin, MaxWatches: 100, Quarantine: quarantine.Store(f.top + "/quarantine"), Memory: f.top + "/memory.",
		Report: func(e Event) { f.events = append(f.events, e) },
	})
	f.must(err)
	f.t.Cleanup(func() { f.must(g.Close(), unix.Close(pin)) })
	f.Guard, f.masks = g, map[string]spec.Mask{}
	f.must(g.Configure(&f.policy, f.gated, false), g.Attach(f), g.Begin(call, true))
}

func (f *fixture) Sockets() []byte { return nil }

func (f *fixture) Apply(masks []spec.Mask, excludes *string) error {
	if f.broken != nil {
		return f.broken
	}
	for _, m := range masks {
		f.masks[strings.TrimPrefix(m.Path, f.root+"/")] = m
	}
	if excludes != nil {
		f.excludes = *excludes
	}
	return nil
}

// host runs a script as the user would, past the gate.
func (f *fixture) host(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = f.root, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + f.top, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) prints(script, want string) {
	f.t.Helper()
	if got := f.host(script); got != want {
		f.t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func (f *fixture) place(name string) change.Place {
	if name == "" {
		return change.Place{}
	}
	p := change.Place{Path: f.root + "/" + name, Stat: new(unix.Stat_t)}
	if unix.Lstat(p.Path, p.Stat) != nil {
		p.Stat = nil
	}
	return p
}

// ask puts a command's change to the guard as the gate does, again and again until the ruling is final.
func (f *fixture) ask(op change.Op, name, from string) change.Ruling {
	for alone := false; ; {
		switch r := f.Rule(&change.Change{Actor: change.Actor{Call: call}, Op: op, At: f.place(name), From: f.place(from), Mode: 0o755, Alone: alone}); {
		case r.Alone:
			alone = true
		case r.First != nil:
			r.First()
		default:
			return r
		}
	}
}

// write has a command write a whole file, and reports whether it could open it.
func (f *fixture) write(name, content string) bool {
	op, path := change.Create, f.root+"/"+name
	if f.place(name).Stat != nil {
		op = change.Write
	}
	r := f.ask(op, name, "")
	if r.Errno != 0 {
		return false
	}
	put := func(data []byte) error { return os.WriteFile(path, data, 0o644) }
	if r.Stage == nil {
		f.must(put([]byte(content)))
	} else if op == change.Create {
		f.must(put(r.Stage.Initial))
	}
	if r.Done != nil {
		r.Done(true)
	}
	if r.Stage != nil {
		r.Stage.Commit([]byte(content), true, put)
	}
	return true
}

// masked lets the guard catch up, and requires each path's kind of mask, or "" for none.
func (f *fixture) masked(want map[string]spec.MaskKind) {
	f.t.Helper()
	f.must(f.Refresh())
	for name, kind := range want {
		if got := f.masks[name].Kind; got != kind {
			f.t.Errorf("the mask of %s is %q, want %q", name, got, kind)
		}
	}
}

// end ends the call, and returns its notices.
func (f *fixture) end() []spec.Notice {
	notices, err := f.End(call, false)
	f.must(err)
	return notices
}
