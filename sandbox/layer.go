package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"realm/internal/packages"
	"realm/sandbox/internal/graft"
	"realm/spec"
)

// SystemRoot returns the host's folder that the container's system comes from.
func (s *Sandbox) SystemRoot() string {
	if s.config.Image != nil {
		return s.config.Image.Root
	}
	return cmp.Or(s.config.Policy.Rootfs, "/")
}

// ErrLayerPinned means that a new container could have the layer, although this one cannot.
var ErrLayerPinned = errors.New("the layer in use cannot be taken away")

// SetLayer shows the files of a host folder among those of the system, to
// running commands too, in place of the layer that was set before. Nil sets
// none, and an error leaves the one before. The sandbox closes layer when it
// ends, since a command may use the files until then. Nothing is added within
// mounts, which are the session's own.
func (s *Sandbox) SetLayer(layer *os.File, mounts []spec.Mount) (err error) {
	g := &s.grafts
	g.mu.Lock()
	step := g.newStep(graft.Merge, spec.Mount{})
	if layer != nil {
		step.Bind.Source, g.layers = layer.Name(), append(g.layers, layer)
	}
	step.Tops, step.Earlier, step.Keep = packages.TopFolders, g.merged, []string{s.inside(s.config.Workspace)}
	for _, m := range mounts {
		step.Keep = append(step.Keep, m.Inside())
	}
	if layer != nil || len(g.merged) > 0 {
		g.merged, err = graft.DoMerge(s.pid, step)
	}
	switch {
	case err == nil:
		g.shown = step.Bind.Source
	case strings.HasSuffix(err.Error(), graft.Pinned):
		err = fmt.Errorf("%w: %w", ErrLayerPinned, err)
	default:
		var undoErr error
		step.Bind.Source, step.Earlier = g.shown, g.merged
		g.merged, undoErr = graft.DoMerge(s.pid, step)
		err = errors.Join(err, undoErr)
	}
	g.mu.Unlock()
	if fault := s.verify(); fault != nil {
		s.Stop(0)
		return errors.Join(err, fault)
	}
	return err
}

func (g *grafts) closeLayers() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, layer := range g.layers {
		layer.Close()
	}
	g.layers = nil
}
