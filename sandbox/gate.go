package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/gate"
	"realm/sandbox/internal/supervisor"
	"realm/spec"
	"realm/spec/profile"
)

// GateObstacle says why the container would have no write gate, as far as that
// can be told before it is made.
func GateObstacle(c *Config) error {
	switch {
	case c.Policy.WriteGate == spec.GateOff:
		return errors.New(`the policy has "writeGate": "off"`)
	case c.Hosted != nil:
		return errors.New("an engine's container has processes that Realm did not start")
	}
	for _, m := range writable(c) {
		if ignoresCase(m.Source) {
			return fmt.Errorf("%s is on a file system that may ignore case, so one file could have many names", m.Source)
		}
	}
	return gate.Supported()
}

// writable returns the workspace and the mounts that commands may change.
func writable(c *Config) []spec.Mount {
	mounts := slices.DeleteFunc(slices.Clone(c.Policy.Mounts), func(m spec.Mount) bool { return !m.Writable })
	return append(mounts, spec.Mount{Source: c.Workspace, Writable: true})
}

func ignoresCase(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	const casefoldFlag, ntfs3 = 0x40000000, 0x7366746e
	var fs unix.Statfs_t
	flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	// WSL shows Windows' drives through 9P, and Docker Desktop a Mac's through FUSE.
	others := []uint32{unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC, ntfs3, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.V9FS_MAGIC, unix.FUSE_SUPER_MAGIC}
	return flags&casefoldFlag != 0 || unix.Fstatfs(fd, &fs) == nil && slices.Contains(others, uint32(fs.Type))
}

// granted returns the folders where Landlock lets commands write by themselves.
// A grant passes down through mounts, so none may lie above the workspace or a
// writable mount; there the gate makes every change.
func (s *Sandbox) granted() []string {
	return slices.DeleteFunc([]string{"/tmp", "/run", "/dev/shm", profile.Home}, func(dir string) bool {
		return slices.ContainsFunc(writable(&s.config), func(m spec.Mount) bool {
			target := s.inside(cmp.Or(m.Target, m.Source))
			return spec.Within(target, dir) || spec.Within(dir, target)
		})
	})
}

// raiseGate puts the commands behind the write gate, or notes why it cannot.
func (s *Sandbox) raiseGate(ctx context.Context) (err error) {
	if s.noGate = GateObstacle(&s.config); s.noGate == nil {
		s.noGate, err = s.confineCommands(ctx)
	}
	if s.noGate != nil && s.config.Policy.WriteGate == spec.GateRequired {
		return spec.Errorf(spec.SandboxStartFailed, "the policy requires the write gate, but %w", s.noGate).
			WithHint(`remove that cause, or set "writeGate" to "auto"`)
	}
	return err
}

// confineCommands starts the gate and has the supervisor put commands behind it. After an obstacle
// the container is unchanged, and can go on without the gate. After an err it cannot be used.
func (s *Sandbox) confineCommands(ctx context.Context) (obstacle, err error) {
	g, obstacle := gate.New(gate.Config{Supervisor: s.pid, Granted: s.granted(), Arbiter: s.config.Arbiter, Bind: s.bind, Data: s.limits.DataLimit()})
	if obstacle != nil {
		return obstacle, nil
	}
	rules, obstacle := g.Ruleset()
	if obstacle != nil {
		g.Close()
		return fmt.Errorf("make the Landlock rules: %w", obstacle), nil
	}
	r, err := s.link.Call(ctx, supervisor.Request{Op: supervisor.Confine, Program: gate.Filter(g.Data.Hard != 0)}, rules)
	unix.Close(rules)
	if err == nil && len(r.FDs) == 2 {
		s.gate = g
		s.binds, err = supervisor.NewLink(os.NewFile(uintptr(r.FDs[1]), "binds"))
		return nil, errors.Join(err, g.Serve(r.FDs[0]))
	}
	supervisor.CloseAll(r.FDs)
	switch g.Close(); {
	case err != nil:
		return nil, s.explain(err)
	case r.Errno == unix.EBUSY:
		return errors.New("something around Realm has a seccomp listener already, as WSL's mirrored networking and some container hosts do"), nil
	}
	return fmt.Errorf("make a seccomp listener: %w", r.Errno), nil
}

// bind has the supervisor bind a command's unix socket to name in dir. There is no timeout: it
// waits for as long as the supervisor lives. The gate makes one such call at a time.
func (s *Sandbox) bind(socket, dir int, name string, umask int) error {
	r, err := s.binds.Call(context.Background(), supervisor.Request{Op: supervisor.Bind, Name: name, Arg: umask}, socket, dir)
	if supervisor.CloseAll(r.FDs); err == nil && r.Errno != 0 {
		return r.Errno
	}
	return err
}

// Gate says whether the write gate is on.
func (s *Sandbox) Gate() spec.WriteGateStatus {
	if s.gate == nil {
		return spec.WriteGateStatus{Reason: s.noGate.Error()}
	}
	return spec.WriteGateStatus{Active: true}
}

// GateHandles reports whether a writable mount that is added at target would be
// as well guarded as the others. Landlock's grants cannot be taken back.
func (s *Sandbox) GateHandles(target string) bool { return s.gate == nil || s.gate.Handles(target) }

// CheckGate fails if the gate has stopped answering.
func (s *Sandbox) CheckGate() error {
	if s.gate == nil {
		return nil
	}
	return s.gate.Err()
}

// Alone runs do while the gate makes no change, so that what do has checked of
// the workspace still holds when it acts.
func (s *Sandbox) Alone(do func() error) error {
	if s.gate == nil {
		return do()
	}
	return s.gate.Alone(do)
}
