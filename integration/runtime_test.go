//go:build !unprivileged

package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
)

// TestRuntimeCommandLine checks what no engine's command shows.
func TestRuntimeCommandLine(t *testing.T) {
	r := rig.New(t, 0)
	root, log, id := r.Base+"/root", r.Base+"/log", filepath.Base(r.Base)
	args := []string{"--root", root, "--log", log, "--log-format=json"}
	runtime := func(more ...string) rig.Result { return r.Run(r.Command("realm-shim", append(args, more...)...)) }
	status := func() specs.ContainerState {
		var state specs.State
		runtime("state", id).OK().JSON(&state)
		return state.Status
	}
	bundle := r.Mkdir(r.Base + "/bundle")
	for _, bad := range []string{"", "{", "[]", "null", `{"process": {"args": ["true"]}}`} {
		r.Write(bundle+"/config.json", bad)
		r.Write(log, "")
		runtime("create", "--bundle", bundle, id).Exits(1)
		var line struct{ Level, Time, Msg string }
		if err := json.Unmarshal([]byte(r.Read(log)), &line); err != nil || line.Level != "error" || line.Time == "" || line.Msg == "" {
			t.Errorf("%q: want one JSON error in the log, got %s", bad, r.Read(log))
		}
	}
	config, err := json.Marshal(specs.Spec{
		Root:    &specs.Root{Path: engine.Rootfs(r)},
		Process: &specs.Process{Args: []string{"/bin/sleep", "1000"}, Cwd: "/", Env: []string{"PATH=/bin"}},
		Mounts:  []specs.Mount{{Destination: "/proc", Type: "proc", Source: "proc"}, {Destination: "/dev", Type: "tmpfs", Source: "tmpfs"}},
		Linux:   &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: "pid"}, {Type: "ipc"}, {Type: "network"}}},
	})
	rig.Must(t, err)
	r.Write(bundle+"/config.json", string(config))
	runtime("create", "--bundle", bundle, "--preserve-fds", "1", id).Exits(1).Says("was not passed in")
	runtime("create", "--bundle", bundle, "--console-socket", r.Base+"/none", id).Exits(1).Says("--console-socket")
	runtime("create", "--bundle", bundle, "../"+id).Exits(1).Says("invalid container ID")

	// The container keeps create's output, so that must not be a pipe.
	t.Cleanup(func() { runtime("delete", "--force", id) })
	r.Host(`realm-shim "$@" >out 2>&1 || { cat out; exit 1; }`, append(args, "create", "--bundle", bundle, "--pid-file", "pid", id)...).OK()
	pid, err := strconv.Atoi(r.Read("pid"))
	rig.Must(t, err)
	if status() != specs.StateCreated || r.Read("out") != "" {
		t.Fatalf("want a silent create, but it is %s and said %q", status(), r.Read("out"))
	}
	runtime("create", "--bundle", bundle, id).Exits(1).Says("already exists")
	runtime("start", id).OK()
	runtime("start", id).Exits(1).Says("running")
	runtime("list", "--quiet").Prints(id)
	runtime("list").Says(id, "running")
	runtime("ps", "--format", "json", id).Prints("[" + strconv.Itoa(pid) + "]")
	runtime("exec", id, "sh", "-c", "echo inside; exit 9").Exits(9).Says("inside")
	update := r.Command("realm-shim", append(args, "update", "--resources", "-", id)...)
	update.Stdin = strings.NewReader(`{"pids": {"limit": -1}, "memory": null, "devices": [{"allow": true, "access": "rwm"}]}`)
	r.Run(update).OK()
	for _, dir := range rig.Cgroups(id) {
		if limit, err := os.ReadFile(dir + "/pids.max"); err == nil && string(limit) != "512\n" {
			t.Errorf("update made pids.max %s", limit)
		}
	}
	runtime("delete", id).Exits(1).Says("--force")
	runtime("kill", id, "NOSUCH").Exits(1).Says("unknown signal")
	runtime("pause", id).OK()
	runtime("exec", id, "true").Exits(1).Says("paused")
	runtime("delete", "--force", id).OK()
	if left := rig.Cgroups(id); rig.Alive(pid) || len(left) > 0 {
		t.Errorf("the process or %q is left", left)
	}
	runtime("state", id).Exits(1).Says("does not exist")
	runtime("delete", "--force", id).OK()

	runtime("checkpoint", "--help").Exits(1).Says("not supported")
	runtime("restore", id).Exits(1).Says("not supported")
	var known features.Features
	if runtime("features").OK().JSON(&known); !*known.Linux.Seccomp.Enabled {
		t.Error("features does not list seccomp")
	}
}
