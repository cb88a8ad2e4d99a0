package agents

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"realm/shim/client"
	"realm/spec"
)

func TestALinkThatCommandsCanWriteGetsNothingMounted(t *testing.T) {
	top := spec.Resolve(t.TempDir())
	in := func(path string) string { return filepath.Join(top, path) }
	t.Setenv("HOME", in("home"))
	program := in("private/agent")
	if err := errors.Join(os.Mkdir(in("private"), 0o755), os.WriteFile(program, nil, 0o755)); err != nil {
		t.Fatal(err)
	}
	target := client.Target{Workspace: in("workspace"), Policy: in("config/policy.json"), StateDir: in("state")}
	policy := &spec.Policy{GitDir: in("main.git"), Mounts: []spec.Mount{{Source: in("cache"), Writable: true}, {Source: in("tools")}}}
	for folder, want := range map[string][]string{"workspace": nil, "cache": nil, "main.git": nil, "tools": {program}} {
		link := in(folder + "/agent")
		if err := errors.Join(os.Mkdir(in(folder), 0o755), os.Symlink(program, link)); err != nil {
			t.Fatal(err)
		}
		if p, err := findProgram(link, target, policy); err != nil || !slices.Equal(p.Mounts, want) {
			t.Errorf("a link in %s: got %v (%v), want the mounts %v", folder, p.Mounts, err, want)
		}
	}
}
