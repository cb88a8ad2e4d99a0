package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/gate"
	"realm/sandbox/internal/wire"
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
		s.noGate, err = s.confine(ctx)
	}
	if s.noGate != nil && s.config.Policy.WriteGate == spec.GateRequired {
		return spec.Errorf(spec.SandboxStartFailed, "the policy requires the write gate, but %w", s.noGate).
			WithHint(`remove that cause, or set "writeGate" to "auto"`)
	}
	return err
}

// confine returns an obstacle if the container is as it was, and else an error.
func (s *Sandbox) confine(ctx context.Context) (obstacle, err error) {
	g, obstacle := gate.New(gate.Config{Supervisor: s.pid, Granted: s.granted(), Arbiter: s.config.Arbiter, Bind: s.bind, Data: s.limits.DataLimit()})
	if obstacle != nil {
		return obstacle, nil
	}
	r, err := s.link.Call(ctx, wire.Request{Op: wire.Confine, Granted: g.Granted, Threads: g.Data.Hard != 0})
	if err == nil && len(r.FDs) == 1 {
		s.gate = g
		return nil, g.Serve(r.FDs[0])
	}
	wire.CloseAll(r.FDs)
	if g.Close(); err != nil {
		return nil, s.explain(err)
	}
	return fmt.Errorf("%.200s", r.Refusal), nil
}

func (s *Sandbox) bind(socket, dir int, name string, umask int) error {
	r, err := s.link.CallWith(wire.Request{Op: wire.Bind, Name: []byte(name), Arg: umask}, socket, dir)
	if wire.CloseAll(r.FDs); err == nil && r.Errno != 0 {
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

// GateCovers reports whether a writable mount that is added at target would be
// as well guarded as the others. Landlock's grants cannot be taken back.
func (s *Sandbox) GateCovers(target string) bool { return s.gate == nil || s.gate.Covers(target) }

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
