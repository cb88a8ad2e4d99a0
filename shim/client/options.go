// Package client is the Go client of realm-shim. It finds or starts the
// session of a workspace and calls its tools. Every error is a *spec.Error,
// apart from a context's own.
package client

import (
	"cmp"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"

	"realm/shim/internal/statedir"
	"realm/spec"
)

// Options say which session is meant. The zero value means the usual one for
// the current folder.
type Options struct {
	// Workspace defaults to the nearest folder at or above the current one that
	// has a live session; else the top of the git checkout, if the policy grants
	// it; else the current folder.
	Workspace string
	// Fork names one of the workspace's forks, to act on in its place.
	Fork string
	// Policy and StateDir default to their XDG places.
	Policy, StateDir string
	// Shim defaults to the realm-shim beside this program, then the one on PATH.
	Shim string
	// Surface names the caller in the audit log, such as "cli" or "mcp".
	Surface string
}

// Target is a session's place, whether or not the session exists. Its paths
// are absolute, and Workspace is free of links.
type Target struct {
	Workspace, Policy, StateDir string
	// Fork is empty for the workspace itself.
	Fork string

	options Options
	// hosted holds a new shim's further arguments. See Host.
	hosted []string
}

// Resolve fills in the defaults.
func (o Options) Resolve() (Target, error) {
	t := Target{options: o, Fork: o.Fork}
	var err error
	if t.Policy, err = place(o.Policy, "XDG_CONFIG_HOME", ".config", "realm/policy.json"); err != nil {
		return t, err
	}
	if t.StateDir, err = place(o.StateDir, "XDG_STATE_HOME", ".local/state", "realm"); err != nil {
		return t, err
	}
	if t.Workspace, err = filepath.Abs(cmp.Or(o.Workspace, ".")); err != nil {
		return t, spec.Errorf(spec.WorkspaceInvalid, "cannot find the current folder: %w", err)
	}
	// A workspace that was deleted can still be named, to end its session.
	if t.Workspace = spec.Resolve(t.Workspace); o.Workspace == "" {
		t.Workspace = t.nearest()
	}
	if t.Fork != "" {
		_, err = t.dir().Fork(t.Workspace, t.Fork)
	}
	return t, err
}

func place(given, variable, belowHome, name string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	// The XDG rules say to ignore a relative path.
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, name), nil
	}
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		u, err := user.Current()
		if err != nil {
			return "", spec.Errorf(spec.StateUnusable, "cannot find the home folder").WithHint("set HOME, or pass --policy and --state-dir")
		}
		home = u.HomeDir
	}
	return filepath.Join(home, belowHome, name), nil
}

func (t Target) nearest() string {
	for dir := t.Workspace; dir != "/" && t.Fork != ""; dir = filepath.Dir(dir) {
		if _, err := t.dir().Fork(dir, t.Fork); err == nil {
			return dir
		}
	}
	for dir := t.Workspace; dir != "/"; dir = filepath.Dir(dir) {
		if pid, _ := t.holder(statedir.Key(dir)); pid != 0 {
			return dir
		}
	}
	for dir := t.Workspace; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil {
			continue
		}
		// A policy that cannot be read is reported when the session starts.
		if file, err := spec.LoadPolicy(t.Policy); err == nil {
			if policy := file.For(dir); policy.Grants(dir) {
				return dir
			}
		}
		break
	}
	return t.Workspace
}

func (t Target) dir() statedir.Dir { return statedir.Dir(t.StateDir) }

// Key names the workspace, or its fork, in the state folder's file names.
func (t Target) Key() string { return statedir.Key(statedir.Subject(t.Workspace, t.Fork)) }

// String names the workspace, or its fork, in a sentence.
func (t Target) String() string {
	if t.Fork == "" {
		return t.Workspace
	}
	return "the fork " + t.Fork + " of " + t.Workspace
}

func (t Target) holder(key string) (pid int, held bool) {
	_ = t.dir().Exclusively(func() error {
		pid, held = t.dir().Holder(key)
		return nil
	})
	return pid, held
}

// PrepareStateDir makes the state folder, or says why it cannot be used.
func (t Target) PrepareStateDir() error { return t.dir().Prepare() }

// ShimBinary finds realm-shim.
func (t Target) ShimBinary() (string, error) {
	candidates := []string{t.options.Shim}
	if t.options.Shim == "" {
		self, _ := os.Executable()
		candidates = []string{filepath.Join(filepath.Dir(self), "realm-shim"), "realm-shim"}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", spec.Errorf(spec.SandboxStartFailed, "cannot find realm-shim beside this program or on PATH").
		WithHint("install it with `make install`")
}
