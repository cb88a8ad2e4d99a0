package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"golang.org/x/sys/unix"

	"realm/sandbox/internal/hosted"
	"realm/sandbox/internal/layout"
	"realm/sandbox/internal/limits"
	"realm/sandbox/internal/wire"
	"realm/spec/profile"
)

// launch creates the container and runs the supervisor in it. It returns the
// container's cgroup paths.
func (s *Sandbox) launch(l *layout.Layout, plan limits.Plan) (map[string]string, error) {
	l.Input.CgroupsPath, l.Input.Limits = plan.Path, plan.Limits
	oci, err := profile.Build(l.Input)
	if err != nil {
		return nil, err
	}
	rootless := os.Geteuid() != 0
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{
		CgroupName:       "realm-" + s.config.ID,
		UseSystemdCgroup: plan.Systemd,
		Spec:             oci,
		RootlessEUID:     rootless,
		RootlessCgroups:  rootless || plan.Path == "",
	})
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.config.Dir, 0o700); err != nil {
		return nil, err
	}
	// libcontainer is about to copy this binary, and only then encodes the
	// config. JSON's tables for its types take milliseconds, and can be made meanwhile.
	go json.Marshal(libcontainer.State{}) //nolint:errcheck // Only the tables are wanted.
	// Even with no plan, libcontainer makes a cgroup wherever it may.
	if err := limits.Record(s.config.Dir, config.Cgroups); err != nil {
		return nil, err
	}
	container, err := libcontainer.Create(s.config.Dir, s.config.ID, config)
	if err != nil {
		return nil, err
	}
	process := &libcontainer.Process{Args: oci.Process.Args, Env: oci.Process.Env, Cwd: oci.Process.Cwd, Init: true, LogLevel: hosted.LogLevel}
	if err := s.run(container, process, l); err != nil {
		return nil, err
	}
	state, err := container.State()
	if err != nil {
		return nil, err
	}
	return state.CgroupPaths, nil
}

// run starts process as the container's PID 1.
func (s *Sandbox) run(container *libcontainer.Container, process *libcontainer.Process, l *layout.Layout) error {
	// Plain files, so that os/exec starts no copying goroutines, which
	// libcontainer would wait for.
	description, err := memoryFile("root")
	if err != nil {
		return err
	}
	defer description.Close()
	if err := json.NewEncoder(io.NewOffsetWriter(description, 0)).Encode(l.Nodes); err != nil {
		return err
	}
	process.Stdin = description
	if err := s.supervise(container, process); err != nil {
		return err
	}
	return s.explain(container.Exec())
}

// supervise starts process in the container as the supervisor, connected to s.
func (s *Sandbox) supervise(container *libcontainer.Container, process *libcontainer.Process) (err error) {
	if s.stderr, err = memoryFile("stderr"); err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	theirs := os.NewFile(uintptr(pair[1]), "supervisor")
	defer theirs.Close()
	conn, err := wire.NewConn(os.NewFile(uintptr(pair[0]), "supervisor"))
	if err != nil {
		return err
	}
	process.Stdout, process.Stderr, process.ExtraFiles = s.stderr, s.stderr, []*os.File{theirs}
	if err := container.Start(process); err != nil {
		return errors.Join(s.explain(err), conn.Close())
	}
	if s.pid, err = process.Pid(); err != nil {
		return errors.Join(err, conn.Close())
	}
	// Go keeps a pidfd, so a kill cannot reach a later owner of the number.
	if s.supervisor, err = os.FindProcess(s.pid); err != nil {
		return errors.Join(err, conn.Close())
	}
	s.link = wire.NewLink(conn)
	go s.watch(process)
	return nil
}

func memoryFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// explain adds to err the first line that the init or supervisor printed.
func (s *Sandbox) explain(err error) error {
	if err == nil {
		return nil
	}
	said := make([]byte, 400)
	n, _ := s.stderr.ReadAt(said, 0)
	if line, _, _ := strings.Cut(string(said[:n]), "\n"); line != "" {
		return fmt.Errorf("%w (%q)", err, line)
	}
	return err
}
