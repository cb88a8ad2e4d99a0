package hosted

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"realm/sandbox/internal/maker"
	"realm/spec"
	"realm/spec/profile"
)

// Record is what the runtime's later verbs and a session need to know of an engine's container.
// It is stored beside libcontainer's state, and is deleted with that.
type Record struct {
	Version int `json:"version"`
	// Process is the container's first process, after hardening.
	Process *specs.Process `json:"process"`
	// Limits are the most that an update may ask of the cgroup.
	Limits    spec.Limits           `json:"limits"`
	Resources *specs.LinuxResources `json:"resources"`
	Expect    profile.Expect        `json:"expect"`
	// Workspace is where a session's workspace is bound inside.
	Workspace string `json:"workspace,omitempty"`
	// NetworkEnv holds the variables that lead a process to that session's proxy.
	NetworkEnv map[string]string `json:"networkEnv,omitempty"`
}

const (
	recordVersion = 1
	recordName    = "realm.json"
	// sessionLock is held by an attached shim until it exits.
	sessionLock = "session.lock"
)

// OwnFolder returns what is bound at spec.OwnDir, given a container's folder.
func OwnFolder(dir string) string { return filepath.Join(dir, "own") }

// Save replaces the record in a container's folder.
func (r *Record) Save(dir string) error {
	r.Version = recordVersion
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, recordName)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// LoadRecord reads the record in a container's folder.
func LoadRecord(dir string) (*Record, error) {
	data, err := os.ReadFile(filepath.Join(dir, recordName))
	if err != nil {
		return nil, err
	}
	r := &Record{}
	if err := json.Unmarshal(data, r); err != nil || r.Version != recordVersion || r.Process == nil || r.Resources == nil {
		return nil, fmt.Errorf("%s is damaged or from another release of Realm; restart the container", filepath.Join(dir, recordName))
	}
	return r, nil
}

// ProcessOf copies from p only what to run and as whom. Capabilities, labels and rlimits are
// left unset, so that those of the container's config apply.
func ProcessOf(p *specs.Process) *libcontainer.Process {
	process := &libcontainer.Process{Args: p.Args, Env: p.Env, Cwd: p.Cwd, UID: int(p.User.UID), GID: int(p.User.GID), LogLevel: maker.LogLevel}
	for _, gid := range p.User.AdditionalGids {
		process.AdditionalGroups = append(process.AdditionalGroups, int(gid))
	}
	return process
}

// AwaitSession waits, for at most limit, until no shim is attached to the
// container with this folder.
func AwaitSession(dir string, limit time.Duration) {
	lock, err := os.Open(filepath.Join(dir, sessionLock))
	if err != nil {
		return
	}
	released := make(chan struct{})
	go func() {
		defer close(released)
		defer lock.Close()
		for errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_SH), unix.EINTR) {
			continue
		}
	}()
	select {
	case <-released:
	case <-time.After(limit):
	}
}

// Init is a pidfd of a container's first process, which is no child of ours.
type Init struct{ fd, pid int }

// OpenInit fails with libcontainer.ErrNotRunning if the process has ended.
func OpenInit(c *libcontainer.Container) (*Init, error) {
	state, err := c.OCIState()
	if err != nil {
		return nil, err
	} else if state.Pid <= 0 {
		return nil, libcontainer.ErrNotRunning
	}
	fd, err := unix.PidfdOpen(state.Pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil, libcontainer.ErrNotRunning
	} else if err != nil {
		return nil, fmt.Errorf("pidfd_open: %w", err)
	}
	// The pid may have been reused before the pidfd was opened. Status compares start
	// times, and so rules that out.
	if status, err := c.Status(); err != nil || status == libcontainer.Stopped {
		unix.Close(fd)
		return nil, errors.Join(libcontainer.ErrNotRunning, err)
	}
	return &Init{fd, state.Pid}, nil
}

// EndsWithin reports whether the process ends within limit. It is PID 1, so by then every other
// process in its namespace has ended too.
func (i *Init) EndsWithin(limit time.Duration) bool {
	poll := []unix.PollFd{{Fd: int32(i.fd), Events: unix.POLLIN}}
	for deadline := time.Now().Add(limit); ; {
		left := unix.NsecToTimespec(max(0, int64(time.Until(deadline))))
		if n, err := unix.Ppoll(poll, &left, nil); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Close releases the pidfd.
func (i *Init) Close() { unix.Close(i.fd) }
