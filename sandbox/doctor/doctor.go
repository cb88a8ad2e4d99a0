// Package doctor tries out what a sandbox needs of the host.
package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/runc/libcontainer/seccomp"
	"golang.org/x/sys/unix"

	"realm/sandbox"
	"realm/sandbox/internal/layout"
	"realm/spec"
	"realm/spec/change"
)

// Run tries each thing that a sandbox needs of this host, and writes the
// findings as a JSON array of spec.Check.
func Run(w io.Writer) error {
	checks := []spec.Check{checkKernel(), checkOpenat2()}
	checks = slices.Concat(checks, checkInit(), checkUserNamespaces())
	return json.NewEncoder(w).Encode(append(checks, checkContainer()...))
}

func finding(name string, err error, fine, fix string) spec.Check {
	if err != nil {
		return spec.Check{Name: name, Status: spec.CheckFail, Detail: err.Error(), Fix: fix}
	}
	return spec.Check{Name: name, Status: spec.CheckOK, Detail: fine}
}

func checkKernel() spec.Check {
	release, err := sandbox.CheckKernel()
	return finding("kernel", err, "Linux "+release, "upgrade the kernel")
}

// checkInit has a finding only if there is something to mend.
func checkInit() []spec.Check {
	self, _ := os.Executable()
	if first, _ := layout.InitProgram(); first != self {
		return nil
	}
	return []spec.Check{{Name: "realm-init", Status: spec.CheckWarn, Detail: "realm-init is not beside realm-shim, so a session takes longer to start", Fix: "install it with `make install`"}}
}

func checkOpenat2() spec.Check {
	fd, err := unix.Openat2(unix.AT_FDCWD, "/", &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	unix.Close(fd)
	return finding("openat2", err, "works", "allow openat2 in the seccomp profile of whatever Realm runs in; it cannot run inside itself")
}

// checkUserNamespaces makes one and then uses a capability in it, which is the
// step that Ubuntu's AppArmor restriction refuses.
func checkUserNamespaces() []spec.Check {
	try := func(unshare uintptr) error {
		probe := exec.Command("/proc/self/exe", "--version")
		probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, Unshareflags: unshare}
		return probe.Run()
	}
	made := try(0)
	namespaces := finding("user namespaces", made, "can be made",
		"as root: sysctl -w user.max_user_namespaces=15000, and kernel.unprivileged_userns_clone=1 if it exists; in a container, its profile must allow them")
	restricted, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
	if strings.TrimSpace(string(restricted)) != "1" {
		return []spec.Check{namespaces, finding("apparmor", nil, "does not restrict user namespaces", "")}
	}
	binary, _ := os.Executable()
	fix := fmt.Sprintf("as root: echo 'abi <abi/4.0>, profile realm-shim %q flags=(unconfined) { userns, }' > /etc/apparmor.d/realm-shim && apparmor_parser -r /etc/apparmor.d/realm-shim", binary)
	return []spec.Check{namespaces, finding("apparmor", errors.Join(made, try(unix.CLONE_NEWUTS)), "restricts user namespaces, but lets realm-shim use them", fix)}
}

// checkContainer starts a real sandbox on a scratch folder.
func checkContainer() []spec.Check {
	idmap := spec.Check{Name: "idmapped mounts", Status: spec.CheckOK, Detail: "not needed by an ordinary user"}
	if !seccomp.Enabled {
		return []spec.Check{finding("seccomp", errors.New("realm-shim was built without seccomp"), "", "build it with `make build`")}
	}
	box, code, err := trial("unshare", "--user", "true")
	if os.Geteuid() == 0 {
		idmap.Detail = "work, so root may use a workspace of its own"
	}
	if err != nil {
		failed := finding("sandbox", err, "", cmp.Or(sandbox.FixFor(err), "fix any failure above first; if there is none, report this message"))
		if strings.Contains(err.Error(), sandbox.IdmapFailure) {
			return []spec.Check{finding(idmap.Name, err, "", sandbox.IdmapFix)}
		}
		return []spec.Check{failed}
	}
	var unfiltered error
	if code == 0 {
		unfiltered = errors.New("a command made a user namespace")
	}
	cgroup := spec.Check{Name: "cgroup", Status: spec.CheckOK, Detail: "limits processes, memory and CPU"}
	for name, limit := range box.Limits().All() {
		if !limit.Enforced && cgroup.Status == spec.CheckOK {
			cgroup.Status, cgroup.Detail = spec.CheckWarn, "limits."+name+" is not enforced: "+limit.Detail
			cgroup.Fix = "use cgroup v2 with a systemd user session (`loginctl enable-linger`, package dbus-user-session), and `Delegate=cpu memory pids` in a drop-in for user@.service; in a container or pod, give that the limits"
		}
	}
	return []spec.Check{
		finding("sandbox", nil, "starts, has the profile and runs a command", ""),
		finding("seccomp", unfiltered, "the filter is loaded", "report this as a security bug"),
		cgroup, idmap, checkGate(box.Gate()),
	}
}

func checkGate(status spec.WriteGateStatus) spec.Check {
	if status.Active {
		return finding("write gate", nil, "refuses a forbidden change at the system call", "")
	}
	return spec.Check{
		Name: "write gate", Status: spec.CheckWarn, Detail: "is off: " + status.Reason + ". Without it, " + strings.Join(status.Lost(), "; "),
		Fix: `use Linux 5.19 or later with Landlock, outside any container that has a seccomp listener; "writeGate": "required" refuses to start without it`,
	}
}

// noRules is the arbiter of a trial, whose workspace is empty.
type noRules struct{}

func (noRules) Locate(string) string              { return "" }
func (noRules) Holds(string) bool                 { return false }
func (noRules) Rule(*change.Change) change.Ruling { return change.Ruling{} }

// trial runs argv in a sandbox on a scratch folder. It returns the ended sandbox,
// whose limits and gate status can still be read.
func trial(argv ...string) (_ *sandbox.Sandbox, code int, err error) {
	scratch, err := os.MkdirTemp("", "realm-doctor-")
	if err != nil {
		return nil, 0, err
	}
	defer os.RemoveAll(scratch)
	scratch = spec.Resolve(scratch)
	config := sandbox.Config{
		ID: "doctor-" + rand.Text()[:8], Policy: spec.DefaultPolicy(), Arbiter: noRules{},
		Dir: filepath.Join(scratch, "container"), Home: filepath.Join(scratch, "home"), Workspace: filepath.Join(scratch, "workspace"),
	}
	if err := errors.Join(os.Mkdir(config.Workspace, 0o700), unix.Stat(config.Workspace, &config.Pin)); err != nil {
		return nil, 0, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	box, err := sandbox.Start(ctx, config, func(*sandbox.Config) error { return nil })
	if err != nil {
		return nil, 0, errors.New(spec.Classify(err, spec.Internal).Reason)
	}
	defer func() { err = errors.Join(err, box.Destroy()) }()
	process, err := box.Run(ctx, sandbox.Command{Argv: argv, Dir: config.Workspace})
	if err != nil {
		return nil, 0, err
	}
	defer process.Release()
	exit, err := process.Wait(ctx)
	for _, f := range process.Streams {
		f.Close()
	}
	return box, exit.Code, err
}
