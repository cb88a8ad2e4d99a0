// Package hosted is a container that an engine made and will delete: the record
// that the runtime keeps of it, its check against the profile, and what a
// session needs to attach to it. It trusts neither the image nor its processes.
package hosted

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	"realm/spec"
	"realm/spec/profile"
)

// Container is an engine's container that a session attaches to. The engine made
// it and will delete it. Its first process is the image's, so the supervisor is
// one more process in it, which the others can kill.
type Container struct {
	// ID is the engine's name for the container.
	ID           string
	Libcontainer *libcontainer.Container
	Record       *Record

	dir     string
	first   *Init
	started atomic.Bool
	// lock stays open until the shim exits. See AwaitSession.
	lock *os.File
}

// Open finds a created or running container in a runtime's root folder.
func Open(root, id string) (h *Container, err error) {
	h = &Container{ID: id, dir: filepath.Join(root, id)}
	if h.Libcontainer, err = libcontainer.Load(root, id); err != nil {
		return nil, err
	}
	if h.Record, err = LoadRecord(h.dir); err != nil {
		return nil, err
	}
	if h.first, err = OpenInit(h.Libcontainer); err != nil {
		return nil, err
	}
	if h.lock, err = os.OpenFile(filepath.Join(h.dir, sessionLock), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	return h, unix.Flock(int(h.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
}

// Workspace returns where the container shows the workspace.
func (h *Container) Workspace() string { return h.Record.Workspace }

// EndsWithin waits for the container to end.
func (h *Container) EndsWithin(limit time.Duration) bool { return h.first.EndsWithin(limit) }

// End asks the container to end, and kills it after grace. It can be repeated.
func (h *Container) End(grace time.Duration) {
	if h.Libcontainer.Signal(unix.SIGTERM) == nil && !h.EndsWithin(grace) {
		_ = h.Libcontainer.Signal(unix.SIGKILL)
	}
}

// Environment returns the commands' variables: Realm's own, overridden by the first process's,
// overridden by the policy's. The first process's are kept because the image's programs need
// them, and they already point at the proxy.
func (h *Container) Environment(own, policy map[string]string) map[string]string {
	env := maps.Clone(own)
	for _, variable := range h.Record.Process.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	if !h.isHome(env["HOME"]) {
		env["HOME"] = "/tmp"
	}
	// A command that has a terminal gets TERM from its client.
	delete(env, "TERM")
	env["REALM"] = "1"
	maps.Copy(env, policy)
	// The policy's PATH leads to the host's toolchains, which are not here.
	env["PATH"] = strings.TrimPrefix(h.searchPath(), "PATH=")
	return env
}

// isHome reports whether dir is fit to be HOME: it can be written, or the image
// made it for this user and keeps their settings there. For a user whom the image
// does not know, Podman names the root or the working folder.
func (h *Container) isHome(dir string) bool {
	if dir = filepath.Clean(dir); !filepath.IsAbs(dir) || dir == "/" || dir == "/root" {
		return false
	}
	if slices.ContainsFunc(h.Record.Expect.Writable, func(mount string) bool { return spec.Within(dir, mount) }) {
		return true
	}
	config := h.Libcontainer.Config()
	uid, idErr := config.HostUID(int(h.Record.Process.User.UID))
	path, pathErr := securejoin.SecureJoin(fmt.Sprintf("/proc/%d/root", h.first.pid), dir)
	var stat unix.Stat_t
	return idErr == nil && pathErr == nil && unix.Stat(path, &stat) == nil && int(stat.Uid) == uid
}

// CheckStarted refuses commands until the engine has started the container:
// before that, a network interface that it plugged in is still there.
func (h *Container) CheckStarted() error {
	if h.started.Load() {
		return nil
	}
	if status, err := h.Libcontainer.Status(); err != nil {
		return err
	} else if status == libcontainer.Created {
		return spec.Errorf(spec.SandboxStartFailed, "the session's container is created, but not started").WithHint("run `podman start %.12s`", h.ID)
	}
	h.started.Store(true)
	return nil
}

func (h *Container) searchPath() string {
	for _, variable := range slices.Backward(h.Record.Process.Env) {
		if strings.HasPrefix(variable, "PATH=") {
			return variable
		}
	}
	return "PATH=" + strings.Join(spec.StandardPath(), ":")
}

// Furnish writes those of files whose paths lie in spec.OwnDir. It skips the others, since the
// rest of the root is the image's.
func (h *Container) Furnish(files map[string]string) error {
	for inside, content := range files {
		if name, ok := strings.CutPrefix(inside, spec.OwnDir+"/"); ok {
			path := filepath.Join(OwnFolder(h.dir), name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644), os.Chmod(path, 0o644)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Supervisor returns the supervisor as a process of the container's user.
func (h *Container) Supervisor() *libcontainer.Process {
	process := ProcessOf(h.Record.Process)
	process.Args, process.Env, process.Cwd = []string{profile.Supervisor, "supervise"}, []string{"HOME=/"}, "/"
	return process
}
