package engine

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// Image is the name under which each Podman has the test image.
const Image = "localhost/busybox"

// Podman is one user's Podman, with Realm installed as a runtime.
type Podman struct {
	*place
	// Runtime is "realm" or "runc".
	Runtime string
	binary  string
}

// Debian is Debian's Podman 4.
func Debian() string { return "/usr/bin/podman" }

// Conda is conda-forge's Podman 5, where hack/setup.sh puts it.
func Conda() string {
	return filepath.Join(cmp.Or(os.Getenv("REALM_PODMAN5"), "/opt/realm-podman5"), "bin/podman")
}

// Each runs test under both Podmans, as root and rootless.
func Each(t *testing.T, test func(t *testing.T, p *Podman)) {
	t.Helper()
	each(t, test)
}

// EachWithNetwork is Each in a network namespace of the engine's own, where its
// bridges and firewall rules touch nothing of the host's and lead nowhere.
func EachWithNetwork(t *testing.T, test func(t *testing.T, p *Podman)) {
	t.Helper()
	each(t, func(t *testing.T, p *Podman) {
		p.Run(exec.Command("nsenter", "-t", strconv.Itoa(p.holder), "--net", "ip", "link", "set", "lo", "up")).OK()
		// In the engine's own copy of /dev: the mode that udev gives it, which slirp4netns needs.
		rig.Must(t, os.Chmod(p.Seen("/dev/net/tun"), 0o666))
		test(t, p)
	}, "--net")
}

func each(t *testing.T, test func(t *testing.T, p *Podman), moreNamespaces ...string) {
	t.Helper()
	for name, binary := range map[string]string{"podman4": Debian(), "podman5": Conda()} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) { test(t, NewPodman(r, binary, moreNamespaces...)) })
		})
	}
}

// NewPodman installs the runtime as a user would, and imports the image.
func NewPodman(r *rig.Rig, binary string, moreNamespaces ...string) *Podman {
	r.T.Helper()
	p := &Podman{place: newPlace(r, moreNamespaces...), Runtime: "realm", binary: binary}
	r.Run(p.Enter("env", "PATH="+rig.Bin+":"+filepath.Dir(binary), "realmctl", "host", "install", "podman")).OK()
	p.Do("import", "--quiet", archive(r), Image).OK()
	r.T.Cleanup(func() { p.Do("rm", "--all", "--force", "--time=0") })
	return p
}

// Runc returns the same Podman on its usual runtime, as a control.
func (p *Podman) Runc() *Podman { return &Podman{place: p.place, Runtime: "runc", binary: p.binary} }

// Cmd prepares podman with these arguments.
func (p *Podman) Cmd(args ...string) *exec.Cmd {
	// A pod's members go below the pod's cgroup.
	inPod := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--pod=") })
	verb := slices.IndexFunc(args, func(arg string) bool { return arg != "pod" && !strings.HasPrefix(arg, "-") })
	if slices.Contains([]string{"run", "create", "build"}, args[verb]) && !inPod && p.IsRoot() {
		args = slices.Insert(slices.Clone(args), verb+1, "--cgroup-parent="+p.Cgroup)
	}
	return p.Enter(slices.Concat([]string{p.binary, "--root", p.Scratch + "/store", "--runroot", p.Scratch + "/run", "--runtime", p.Runtime}, args)...)
}

// Do runs podman.
func (p *Podman) Do(args ...string) rig.Result {
	p.T.Helper()
	return p.Run(p.Cmd(args...))
}

// Sh runs a script in a container of its own.
func (p *Podman) Sh(script string, flags ...string) rig.Result {
	p.T.Helper()
	return p.Do(slices.Concat([]string{"run", "--rm"}, flags, []string{Image, "sh", "-c", script})...)
}

// Idle is a first process that ends with status 7 on SIGTERM.
const Idle = `trap 'exit 7' TERM; echo ready; while :; do sleep 1000 & wait; done`

// Detach starts a container that runs Idle, and returns its id once it is ready.
func (p *Podman) Detach(flags ...string) string {
	p.T.Helper()
	id := p.Do(slices.Concat([]string{"run", "--detach"}, flags, []string{Image, "sh", "-c", Idle})...).OK().Text()
	p.AwaitLog(id, "ready")
	return id
}

// Pod makes a pod, and returns the flag that puts a container in it.
func (p *Podman) Pod(flags ...string) string {
	p.T.Helper()
	p.T.Cleanup(func() { p.Do("pod", "rm", "--all", "--force", "--time=0") })
	create := []string{"pod", "create", "--infra-image=" + Image, "--infra-command=/bin/sleep 1000"}
	return "--pod=" + p.Do(append(create, flags...)...).OK().Text()
}

// IsV5 tells conda-forge's Podman from Debian's.
func (p *Podman) IsV5() bool { return p.binary == Conda() }

// AwaitLog waits until a container's log is text.
func (p *Podman) AwaitLog(id, text string) {
	p.T.Helper()
	rig.Eventually(p.T, fmt.Sprintf("the log is %q", text), func() bool { return p.Do("logs", id).OK().Text() == text })
}

// AwaitNoContainer waits until the runtime has no state, cgroup or process left.
func (p *Podman) AwaitNoContainer() {
	p.T.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			p.T.Logf("left behind: %q", left)
		}
	}()
	rig.Eventually(p.T, "no container is left", func() bool {
		left = nil
		for _, pattern := range []string{
			p.Seen("/run/realm-runtime/*"), p.Seen("/run/user/*/realm-runtime/*"),
			"/sys/fs/cgroup" + p.Cgroup + "/libpod-*", "/sys/fs/cgroup/*" + p.Cgroup + "/libpod-*",
		} {
			found, _ := filepath.Glob(pattern)
			left = append(left, found...)
		}
		for _, pid := range p.processes() {
			// The holder and rootless Podman's pause process are there for good.
			name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
			if err == nil && !slices.Contains([]string{"cat", "podman pause", "podman", "catatonit"}, strings.TrimSpace(string(name))) {
				left = append(left, fmt.Sprintf("process %d %s", pid, name))
			}
		}
		return len(left) == 0
	})
}
