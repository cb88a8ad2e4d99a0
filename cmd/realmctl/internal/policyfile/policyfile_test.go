package policyfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"realm/spec"
)

func addPort(path, workspace string, port int) error {
	return Edit(path, func(doc *Object, file *spec.PolicyFile) error {
		return Where(doc, file, workspace, "hostPorts", func(o *Object) error { return o.Append("hostPorts", port) })
	})
}

func TestEditKeepsTheRest(t *testing.T) {
	resolved, link := filepath.Join(t.TempDir(), "real.json"), filepath.Join(t.TempDir(), "policy.json")
	const before = `{"shellEnabled":true,"workspaces":{"/own":{"hostPorts":[1]}},"env":{"Z":"<ü>","A":""}}`
	if os.WriteFile(resolved, []byte("\ufeff"+before), 0o640) != nil || os.Symlink(resolved, link) != nil {
		t.Fatal("cannot lay out the policy")
	}
	if addPort(link, "/own", 2) != nil || addPort(link, "/other", 3) != nil || spec.CodeOf(addPort(link, "/own", 0)) != spec.SchemaInvalid {
		t.Error("want two edits and a refusal")
	}
	data, _ := os.ReadFile(resolved)
	const want = `{"shellEnabled":true,"workspaces":{"/own":{"hostPorts":[1,2]}},"env":{"Z":"<ü>","A":""},"hostPorts":[3]}`
	if got := strings.Join(strings.Fields(string(data)), ""); got != want {
		t.Errorf("got %s", got)
	}
	if info, _ := os.Stat(resolved); info.Mode().Perm() != 0o640 {
		t.Errorf("the mode became %v", info.Mode())
	}
}

func TestEditsAtOnceAreAllKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "policy.json")
	var edits sync.WaitGroup
	for port := range 8 {
		edits.Go(func() { _ = addPort(path, "/w", port+1) })
	}
	edits.Wait()
	file, err := spec.LoadPolicy(path)
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(file.Base.HostPorts)), []int{1, 2, 3, 4, 5, 6, 7, 8}) {
		t.Errorf("got %+v (%v)", file, err)
	}
}
