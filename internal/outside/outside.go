// Package outside runs the user's own programs, such as ssh and gpg, outside
// the sandbox. It trusts the user's environment, except where that leads to a
// folder that commands can write.
package outside

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"realm/spec"
)

// Runner is the user's environment, and what is not to be trusted in it.
type Runner struct {
	// Env overrides this program's own variables.
	Env map[string]string
	// Writable lists the folders that commands can write, free of links.
	Writable []string
}

// For returns the runner for a workspace under a policy.
func For(workspace string, policy *spec.Policy) Runner {
	r := Runner{Writable: []string{workspace}}
	for _, m := range policy.Mounts {
		if m.Writable {
			r.Writable = append(r.Writable, spec.Resolve(m.Source))
		}
	}
	if policy.GitDir != "" {
		r.Writable = append(r.Writable, spec.CommonGitDir(policy.GitDir))
	}
	return r
}

// Has reports whether Run would find a program.
func (r Runner) Has(name string) bool {
	_, err := r.find(name)
	return err == nil
}

// Getenv returns one of the user's variables.
func (r Runner) Getenv(name string) string {
	if value, ok := r.Env[name]; ok {
		return value
	}
	return os.Getenv(name)
}

// Trusts reports whether path is absolute and no command decides what it holds.
func (r Runner) Trusts(path string) bool {
	return filepath.IsAbs(path) && !slices.ContainsFunc(r.Writable, func(dir string) bool { return spec.Reaches(dir, path) })
}

// Run starts argv in the root folder, and returns its stdout. An error ends
// with the last line of its stderr.
func (r Runner) Run(ctx context.Context, argv []string, stdin []byte, extraEnv ...string) ([]byte, error) {
	name := argv[0]
	program, err := r.find(name)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, argv[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.Env = "/", bytes.NewReader(stdin), &stderr, append(r.Environ(), extraEnv...)
	// An agent that the program starts may keep its output open.
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		said := strings.TrimSpace(stderr.String())
		return nil, fmt.Errorf("%s: %w: %.200q", filepath.Base(name), err, said[strings.LastIndexByte(said, '\n')+1:])
	}
	return out, nil
}

// Environ takes what commands can write out of the lists where programs look
// for code, such as PATH, PYTHONPATH and LD_LIBRARY_PATH.
func (r Runner) Environ() []string {
	env := os.Environ()
	for name, value := range r.Env {
		env = append(env, name+"="+value)
	}
	for i, variable := range env {
		if name, _, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "PATH") || name == "PERL5LIB" || name == "RUBYLIB" {
			env[i] = name + "=" + strings.Join(r.trustedIn(name), ":")
		}
	}
	return env
}

func (r Runner) trustedIn(list string) []string {
	return slices.DeleteFunc(filepath.SplitList(r.Getenv(list)), func(dir string) bool { return !r.Trusts(dir) })
}

func (r Runner) find(name string) (string, error) {
	dirs := r.trustedIn("PATH")
	if strings.Contains(name, "/") {
		dirs = []string{""}
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && r.Trusts(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed, or lies where commands can write", name)
}
