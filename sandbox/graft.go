package sandbox

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/graft"
	"realm/sandbox/internal/inspect"
	"realm/sandbox/internal/layout"
	"realm/spec"
	"realm/spec/profile"
)

// grafts is what changes a live container's binds.
type grafts struct {
	// mu is held for writing across each step, so that no mask is made and no
	// profile checked while a tree is on the move. It guards expect.Writable too.
	mu sync.RWMutex
	// staged is the step that put aside a tree which is not yet revealed.
	staged *graft.Step
	// places counts the names used in graft.Aside.
	places int
	// merged is what shows the layer at shown. All the layers that were ever shown are held open.
	merged []graft.Addition
	shown  string
	layers []*os.File
}

// redirect sends the masks of a staged tree to where it is. The caller holds mu.
func (g *grafts) redirect(m spec.Mask) spec.Mask {
	// A pin is made in the second view, where the tree is already at its target, so its path stays.
	if s := g.staged; s != nil && m.Kind != spec.MaskPin && spec.Within(m.Path, s.Bind.Target) {
		m.Path = s.Place + m.Path[len(s.Bind.Target):]
	}
	return m
}

func (g *grafts) newStep(verb graft.Verb, m spec.Mount) graft.Step {
	g.places++
	return graft.Step{Verb: verb, Bind: profile.Bind{Source: m.Source, Target: m.Inside(), Writable: m.Writable}, Place: graft.Aside + "/" + strconv.Itoa(g.places)}
}

// CheckLiveMount says why this container cannot gain m, although a new one could.
func (s *Sandbox) CheckLiveMount(m spec.Mount) error {
	switch {
	case !m.Writable || !s.Gate().Active:
	case !s.GateHandles(m.Inside()):
		return errors.New("commands write in the folder above it without passing the write gate")
	case ignoresCase(m.Source):
		return errors.New("its file system may ignore case, which the write gate cannot judge")
	}
	return nil
}

// AddMount shows a host path inside, to running commands too. mask must apply
// the masks that it needs, by their paths below its target; no command can see
// it before that. Its source must be free of links, and it must not overlap
// another bind. Calls to AddMount and RemoveMount must not overlap either.
func (s *Sandbox) AddMount(m spec.Mount, mask func() error) error {
	var st unix.Stat_t
	if err := unix.Stat(m.Source, &st); err != nil {
		return err
	}
	g := &s.grafts
	g.mu.Lock()
	step, writable := g.newStep(graft.Stage, m), s.expect.Writable
	step.Bind.Idmap = layout.NeedsIdmap(*s.expect.Identity, &st, m.Writable)
	if g.staged = &step; m.Writable {
		s.expect.Writable = append(slices.Clip(writable), step.Place)
	}
	err := graft.Do(s.pid, step)
	g.mu.Unlock()
	if err == nil {
		err = mask()
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	g.staged, s.expect.Writable = nil, writable
	if err == nil && inspect.MountsAt(s.pid, step.Place) != 1 {
		err = errors.New("the path rules hide or protect the whole of it")
	}
	if step.Verb = graft.Reveal; err == nil {
		err = s.take(step)
	}
	if err != nil {
		// A mask on the tree's top is a further mount stacked at Place, and each Discard takes off only one.
		step.Verb = graft.Discard
		for range inspect.MountsAt(s.pid, step.Place) {
			err = errors.Join(err, graft.Do(s.pid, step))
		}
	} else if m.Writable {
		s.expect.Writable = append(slices.Clip(writable), step.Bind.Target)
	}
	return err
}

// RemoveMount takes a mount out of sight. held says that a running command may
// have opened part of it before, and can still read that.
func (s *Sandbox) RemoveMount(ctx context.Context, m spec.Mount) (held bool, err error) {
	g := &s.grafts
	g.mu.Lock()
	defer g.mu.Unlock()
	step := g.newStep(graft.Withdraw, m)
	// More than one mount here means that a mask covers the whole tree. Unmounting would
	// take off the mask and expose the tree.
	if inspect.MountsAt(s.pid, step.Bind.Target) != 1 {
		return false, errors.New("the path rules hide or protect the whole of it")
	}
	if err := s.take(step); err != nil {
		return false, err
	}
	s.expect.Writable = slices.DeleteFunc(slices.Clone(s.expect.Writable), func(dir string) bool { return dir == step.Bind.Target })
	if inspect.MountsAt(s.pid, step.Place) == 0 {
		return false, nil
	}
	if running, err := s.Processes(ctx); err != nil || running > 0 {
		return true, nil
	}
	// If this fails, the tree stays where no command can reach it.
	step.Verb = graft.Discard
	_ = graft.Do(s.pid, step)
	return false, nil
}

// take performs a step. If that leaves a tree where masks would miss it, take ends the container.
func (s *Sandbox) take(step graft.Step) error {
	err := graft.Do(s.pid, step)
	if err != nil && strings.HasSuffix(err.Error(), graft.Astray) {
		s.Stop(0)
	}
	return err
}
