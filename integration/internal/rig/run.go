package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"realm/spec"
)

// commandLimit keeps one hung program from using up the whole run.
const commandLimit = 5 * time.Minute

// Command prepares a program to run on the host as the user, found on the user's PATH.
func (r *Rig) Command(name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	r.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, r.find(name), args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = append([]string{}, r.Env...), r.Dir, 10*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if r.UID != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(r.UID), Gid: uint32(r.GID)}
	}
	return cmd
}

func (r *Rig) find(name string) string {
	found := name
	for _, variable := range r.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok && !strings.Contains(name, "/") {
			for _, dir := range filepath.SplitList(path) {
				if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
					found = filepath.Join(dir, name)
					break
				}
			}
		}
	}
	return found
}

// Run waits for cmd, and keeps the output that cmd does not send elsewhere.
func (r *Rig) Run(cmd *exec.Cmd) Result {
	r.T.Helper()
	var stdout, stderr strings.Builder
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &stderr
	}
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		Must(r.T, err)
	}
	return Result{t: r.T, args: cmd.Args, Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Ctl runs realmctl.
func (r *Rig) Ctl(args ...string) Result {
	r.T.Helper()
	return r.Run(r.Command("realmctl", args...))
}

// Feed runs realmctl with stdin.
func (r *Rig) Feed(stdin string, args ...string) Result {
	r.T.Helper()
	cmd := r.Command("realmctl", args...)
	cmd.Stdin = strings.NewReader(stdin)
	return r.Run(cmd)
}

// Inside runs a shell script in the sandbox, with args from $1.
func (r *Rig) Inside(script string, args ...string) Result {
	r.T.Helper()
	return r.Ctl(append([]string{"exec", "--", "sh", "-c", script, "sh"}, args...)...)
}

// Host is Inside without the sandbox.
func (r *Rig) Host(script string, args ...string) Result {
	r.T.Helper()
	return r.Run(r.Command("sh", append([]string{"-c", script, "sh"}, args...)...))
}

// Denied requires that script works on the host and fails in the sandbox.
func (r *Rig) Denied(script string, args ...string) {
	r.T.Helper()
	if inside := r.Inside(script, args...); inside.Code == 0 || inside.Code >= 124 && inside.Code <= 125 {
		r.T.Errorf("want a command that runs and fails: %v", inside)
	}
	if control := r.Host(script, args...); control.Code != 0 {
		r.T.Errorf("the control failed: %v", control)
	}
}

// Start starts cmd and returns its stdout. It is killed when the test ends.
func (r *Rig) Start(cmd *exec.Cmd) *bufio.Reader {
	r.T.Helper()
	read, write, err := os.Pipe()
	Must(r.T, err)
	defer write.Close()
	cmd.Stdout = write
	Must(r.T, cmd.Start())
	r.T.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		read.Close()
	})
	return bufio.NewReader(read)
}

// Result is how a program ended. Its checks end the test if they fail.
type Result struct {
	Stdout, Stderr string
	// Code is -1 if a signal ended it.
	Code int

	t    testing.TB
	args []string
}

func (r Result) String() string {
	return fmt.Sprintf("%.2000q exited %d\nstdout: %.4000s\nstderr: %.4000s", r.args, r.Code, r.Stdout, r.Stderr)
}

func (r Result) require(ok bool, format string, args ...any) Result {
	r.t.Helper()
	if !ok {
		r.t.Fatalf("want %s, but %v", fmt.Sprintf(format, args...), r)
	}
	return r
}

// OK requires status 0.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exits(0)
}

// Exits requires a status.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	return r.require(r.Code == code, "status %d", code)
}

// Fails requires any status but 0.
func (r Result) Fails() Result {
	r.t.Helper()
	return r.require(r.Code != 0, "a failure")
}

// Refused requires a refusal with this code and a hint.
func (r Result) Refused(code spec.Code) Result {
	r.t.Helper()
	return r.Fails().require(strings.Contains(r.Stderr, "realmctl: "+string(code)+": ") && strings.Contains(r.Stderr, "\nhint: "), "%s", code)
}

// Prints requires status 0 and this stdout, apart from white space at its ends.
func (r Result) Prints(stdout string) Result {
	r.t.Helper()
	return r.OK().require(r.Text() == strings.TrimSpace(stdout), "stdout %q", stdout)
}

// Says requires each part in stdout or stderr.
func (r Result) Says(parts ...string) Result {
	r.t.Helper()
	for _, part := range parts {
		r.require(strings.Contains(r.Stdout+r.Stderr, part), "%q", part)
	}
	return r
}

// Omits requires part in neither stdout nor stderr.
func (r Result) Omits(part string) Result {
	r.t.Helper()
	return r.require(!strings.Contains(r.Stdout+r.Stderr, part), "no %q", part)
}

// Unhindered requires no notice, other than that undo keeps no copy of a credential.
func (r Result) Unhindered() Result {
	r.t.Helper()
	all := r.Stdout + r.Stderr
	return r.require(strings.Count(all, "notice") == strings.Count(all, "is kept: a credential"), "no notice")
}

// Text returns stdout without the white space at its ends.
func (r Result) Text() string { return strings.TrimSpace(r.Stdout) }

// JSON decodes stdout.
func (r Result) JSON(v any) {
	r.t.Helper()
	err := json.Unmarshal([]byte(r.Stdout), v)
	r.require(err == nil, "JSON (%v)", err)
}
