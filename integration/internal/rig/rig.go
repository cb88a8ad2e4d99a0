// Package rig gives a test a user with a scratch home, policy and workspace,
// and runs programs as that user, inside the sandbox or out.
package rig

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"realm/shim/client"
	"realm/shim/tool"
)

// OrdinaryID is the uid and gid that root's tests take to be an ordinary user.
const OrdinaryID = 61234

// Rig is one user's world. Everything in it lies below Base.
type Rig struct {
	T        testing.TB
	UID, GID int
	// Policy and State are at their default places below Home.
	Base, Home, Workspace, Policy, State string
	// Env is the whole environment of the user's programs.
	Env []string
	// Dir is where they start, at first the workspace.
	Dir string
}

// Each runs test as an ordinary user and, if the tests run as root, also as
// root. The two run at the same time.
func Each(t *testing.T, test func(t *testing.T, r *Rig)) {
	t.Helper()
	users := map[string]int{"user": Ordinary()}
	if os.Geteuid() == 0 {
		users["root"] = 0
	}
	for name, uid := range users {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, New(t, uid))
		})
	}
}

// Ordinary returns the uid of an ordinary user that the tests can be.
func Ordinary() int {
	if os.Geteuid() == 0 {
		return OrdinaryID
	}
	return os.Geteuid()
}

// New makes a world whose policy grants its workspace, fail-closed, with
// scripts allowed. Its sessions end with the test.
func New(t testing.TB, uid int) *Rig {
	t.Helper()
	base, err := os.MkdirTemp("", "realm-test-")
	Must(t, err)
	r := &Rig{T: t, UID: uid, GID: uid, Base: base, Home: base + "/home", Workspace: base + "/home/project"}
	if uid == os.Geteuid() {
		r.GID = os.Getegid()
	}
	r.Policy, r.State, r.Dir = r.Home+"/.config/realm/policy.json", r.Home+"/.local/state/realm", r.Workspace
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	Must(t, err)
	r.Env = []string{
		"PATH=" + Bin + ":" + strings.TrimSpace(string(goroot)) + "/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=" + r.Home, "USER=tester", "LANG=C.UTF-8",
	}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" && uid == os.Geteuid() {
		r.Env = append(r.Env, "XDG_RUNTIME_DIR="+dir)
	}
	t.Cleanup(r.cleanUp)
	Must(t, errors.Join(os.Chmod(base, 0o755), os.Chown(base, r.UID, r.GID)))
	r.Mkdir(r.Workspace)
	r.Write(r.Home+"/.gitconfig", "[user]\n\tname = Test\n\temail = test@example.com\n[init]\n\tdefaultBranch = main\n")
	r.SetPolicy(nil)
	return r
}

// EndSessions ends all of the user's sessions, and leaves the workspace.
func (r *Rig) EndSessions() {
	r.Dir = "/"
	var sessions []tool.Status
	_ = json.Unmarshal([]byte(r.Ctl("ps", "--json").Stdout), &sessions)
	for _, s := range append(sessions, tool.Status{WorkspaceRoot: r.Workspace}) {
		if s.Fork != "" {
			r.Ctl("down", "--workspace", s.WorkspaceRoot, "--fork", s.Fork)
		} else {
			r.Ctl("down", "--workspace", s.WorkspaceRoot)
		}
	}
}

func (r *Rig) cleanUp() {
	r.EndSessions()
	if logs, _ := filepath.Glob(r.State + "/log/*.log"); r.T.Failed() {
		for _, log := range logs {
			data, _ := os.ReadFile(log)
			r.T.Logf("the shim's log:\n%s", data[max(0, len(data)-4000):])
		}
	}
	// Go's module cache is read-only.
	_ = exec.Command("chmod", "-R", "u+rwX", r.Base).Run()
	if err := os.RemoveAll(r.Base); err != nil {
		r.T.Error(err)
	}
}

// IsRoot reports whether the user is root.
func (r *Rig) IsRoot() bool { return r.UID == 0 }

// SetPolicy writes the usual policy with these keys added or replaced.
func (r *Rig) SetPolicy(keys map[string]any) {
	r.T.Helper()
	policy := map[string]any{"mode": "fail-closed", "shellEnabled": true, "workspaceRoots": []string{r.Workspace}}
	maps.Copy(policy, keys)
	data, err := json.MarshalIndent(policy, "", "  ")
	Must(r.T, err)
	r.Write(r.Policy, string(data))
}

// Path takes a relative path to be in the workspace.
func (r *Rig) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.Workspace, path)
}

// Mkdir makes a folder and its parents, as the user's.
func (r *Rig) Mkdir(path string) string {
	r.T.Helper()
	path = r.Path(path)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		r.Mkdir(filepath.Dir(path))
		Must(r.T, errors.Join(os.Mkdir(path, 0o755), os.Chown(path, r.UID, r.GID)))
	}
	return path
}

// Write makes a file and its parents from the host, as the user's.
func (r *Rig) Write(path, content string) string {
	r.T.Helper()
	path = r.Path(path)
	r.Mkdir(filepath.Dir(path))
	Must(r.T, errors.Join(os.WriteFile(path, []byte(content), 0o644), os.Chown(path, r.UID, r.GID)))
	return path
}

// Read returns a file's content from the host.
func (r *Rig) Read(path string) string {
	r.T.Helper()
	data, err := os.ReadFile(r.Path(path))
	Must(r.T, err)
	return string(data)
}

// Exists reports whether the host has anything at path.
func (r *Rig) Exists(path string) bool {
	_, err := os.Lstat(r.Path(path))
	return err == nil
}

// Status returns `realmctl status`.
func (r *Rig) Status() (status tool.Status) {
	r.T.Helper()
	r.Ctl("status", "--json").OK().JSON(&status)
	return status
}

// Target is for the Go client, which works only where the rig's user is the tests' own.
func (r *Rig) Target() client.Target {
	r.T.Helper()
	target, err := client.Options{Workspace: r.Workspace, Policy: r.Policy, StateDir: r.State, Shim: Bin + "/realm-shim", Surface: "test"}.Resolve()
	Must(r.T, err)
	return target
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
