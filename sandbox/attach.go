package sandbox

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	"realm/spec"
	"realm/spec/profile"
)

// Hosted is an engine's container that a session attaches to. The engine made
// it and will delete it. Its first process is the image's, so the supervisor is
// one more process in it, which the others can kill.
type Hosted struct {
	// ID is the engine's name for the container.
	ID string

	dir       string
	container *libcontainer.Container
	record    *Record
	first     *Init
	// lock stays open until the shim exits. See AwaitSession.
	lock *os.File
}

// OpenHosted finds a created or running container in a runtime's root folder.
func OpenHosted(root, id string) (h *Hosted, err error) {
	h = &Hosted{ID: id, dir: filepath.Join(root, id)}
	if h.container, err = libcontainer.Load(root, id); err != nil {
		return nil, err
	}
	if h.record, err = LoadRecord(h.dir); err != nil {
		return nil, err
	}
	if h.first, err = OpenInit(h.container); err != nil {
		return nil, err
	}
	if h.lock, err = os.OpenFile(filepath.Join(h.dir, sessionLock), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	return h, unix.Flock(int(h.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
}

// Workspace returns where the container shows the workspace.
func (h *Hosted) Workspace() string { return h.record.Workspace }

// EndsWithin waits for the container to end.
func (h *Hosted) EndsWithin(limit time.Duration) bool { return h.first.EndsWithin(limit) }

// End asks the container to end, and kills it after grace. It can be repeated.
func (h *Hosted) End(grace time.Duration) {
	if h.container.Signal(unix.SIGTERM) == nil && !h.EndsWithin(grace) {
		_ = h.container.Signal(unix.SIGKILL)
	}
}

// attach is Start for a container that is already there.
func (h *Hosted) attach(ctx context.Context, config Config) (_ *Sandbox, err error) {
	s := &Sandbox{config: config, env: h.environment(config), expect: h.record.Expect, done: make(chan struct{})}
	defer func() {
		if err != nil {
			err = spec.Classify(errors.Join(err, s.Destroy()), spec.SandboxStartFailed)
		}
	}()
	if err := h.furnish(config.Files); err != nil {
		return nil, err
	}
	if err := h.supervise(s); err != nil {
		return nil, err
	}
	if err := s.Probe(ctx); err != nil {
		return nil, s.explain(err)
	}
	if err := s.openMounter(); err != nil {
		return nil, err
	}
	if err := s.raiseGate(ctx); err != nil {
		return nil, err
	}
	state, err := h.container.State()
	if err != nil {
		return nil, err
	}
	s.limits = measureLimits(s.pid, state.CgroupPaths, config.Policy.Limits, noDelegation)
	return s, s.limits.required()
}

// environment keeps the first process's, which the image's programs need and
// which already points at the proxy.
func (h *Hosted) environment(config Config) []string {
	env := maps.Clone(config.Env)
	for _, variable := range h.record.Process.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	// The image's home is read-only, and a terminal brings its own name.
	if env["HOME"] == "" || env["HOME"] == "/root" {
		env["HOME"] = "/tmp"
	}
	delete(env, "TERM")
	env["REALM"] = "1"
	maps.Copy(env, config.Policy.Env)
	// The policy's PATH leads to the host's toolchains, which are not here.
	delete(env, "PATH")
	return append(listOf(env), h.searchPath())
}

func (h *Hosted) searchPath() string {
	for _, variable := range slices.Backward(h.record.Process.Env) {
		if strings.HasPrefix(variable, "PATH=") {
			return variable
		}
	}
	return "PATH=" + strings.Join(spec.StandardPath(), ":")
}

// furnish writes those files that belong in Realm's own folder. The rest of
// the root is the image's.
func (h *Hosted) furnish(files map[string]string) error {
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

// supervise starts the supervisor as the container's user, connected to s.
func (h *Hosted) supervise(s *Sandbox) error {
	process := ProcessOf(h.record.Process)
	process.Args, process.Env, process.Cwd = []string{profile.Supervisor, "supervise"}, []string{h.searchPath(), "HOME=/", "GOMAXPROCS=1"}, "/"
	return s.supervise(h.container, process)
}

// inside returns where the container shows a path. An engine may bind the
// workspace anywhere; in Realm's own container it is where Config.Inside says.
func (s *Sandbox) inside(path string) string {
	at := s.config.Inside
	if h := s.config.Hosted; h != nil {
		at = h.record.Workspace
	}
	if at != "" && spec.Within(path, s.config.Workspace) {
		return at + strings.TrimPrefix(path, s.config.Workspace)
	}
	return path
}
