package sandbox

import (
	"context"
	"os"
	"strings"

	"realm/sandbox/internal/hosted"
	"realm/sandbox/internal/limits"
	"realm/sandbox/internal/supervisor"
	"realm/spec"
)

// Hosted is an engine's container that a session attaches to.
type Hosted = hosted.Container

// OpenHosted finds a created or running container in a runtime's root folder.
func OpenHosted(root, id string) (*Hosted, error) { return hosted.Open(root, id) }

// attach is create for a container that is already there.
func (s *Sandbox) attach(ctx context.Context) error {
	config, h := &s.config, s.config.Hosted
	s.env, s.expect = config.Environment(), h.Record.Expect
	if err := h.Furnish(config.Files); err != nil {
		return err
	}
	if err := s.superviseIn(h); err != nil {
		return err
	}
	if err := s.Probe(ctx); err != nil {
		return s.explain(err)
	}
	if err := s.openMounter(); err != nil {
		return err
	}
	if err := s.raiseGate(ctx); err != nil {
		return err
	}
	state, err := h.Libcontainer.State()
	if err != nil {
		return err
	}
	s.limits = limits.Measure(s.pid, state.CgroupPaths, config.Policy.Limits, limits.NoDelegation)
	return s.limits.Required()
}

// superviseIn starts the supervisor as one more process of an engine's container.
func (s *Sandbox) superviseIn(h *Hosted) (err error) {
	if s.stderr, err = supervisor.MemoryFile("stderr"); err != nil {
		return err
	}
	ours, theirs, err := supervisor.SocketPair("supervisor")
	if err != nil {
		return err
	}
	defer theirs.Close()
	link, err := supervisor.NewLink(ours)
	if err != nil {
		return err
	}
	process := h.Supervisor()
	// Plain files, so that os/exec starts no copying goroutines, which libcontainer would wait for.
	process.Stdout, process.Stderr, process.ExtraFiles = s.stderr, s.stderr, []*os.File{theirs}
	if err := h.Libcontainer.Start(process); err != nil {
		link.Close()
		return s.explain(err)
	}
	pid, err := process.Pid()
	if err != nil {
		link.Close()
		return err
	}
	return s.watch(pid, link, func() string {
		state, _ := process.Wait()
		return state.String()
	})
}

// inside returns where the container shows a path. An engine may bind the
// workspace anywhere; in Realm's own container it is where Config.Inside says.
func (s *Sandbox) inside(path string) string {
	at := s.config.Inside
	if h := s.config.Hosted; h != nil {
		at = h.Workspace()
	}
	if at != "" && spec.Within(path, s.config.Workspace) {
		return at + strings.TrimPrefix(path, s.config.Workspace)
	}
	return path
}
