package guard

import (
	"slices"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// Report is what one scan finds.
type Report struct {
	// Masks are for a container that has the mounts at their targets.
	Masks []spec.Mask
	// Committed are the credentials that are not masked, because git's index
	// has their content. Those in the workspace are relative to it.
	Committed []string
}

// Survey scans mounts once, and changes and watches nothing. The first is the
// workspace. Their sources must be free of links. gated leaves out the masks
// that a container with the write gate must not have.
func Survey(policy *spec.Policy, mounts []spec.Mount, binaries []string, gated bool) (*Report, error) {
	workspace := mounts[0]
	pin, err := unix.Open(workspace.Source, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, spec.Errorf(spec.WorkspaceInvalid, "cannot open %s: %w", workspace.Source, err)
	}
	defer unix.Close(pin)
	g, err := New(Options{Root: workspace.Source, Pin: pin, Binaries: binaries})
	if err != nil {
		return nil, err
	}
	defer g.Close()
	scanned := *policy
	// A stand-in must be made again whenever the user edits the file, and after a survey
	// nothing watches. So .env files are hidden.
	scanned.Mounts, scanned.EnvFiles = mounts[1:], spec.EnvDeny
	if err := g.Configure(&scanned, gated, false); err != nil {
		return nil, err
	}
	if workspace.Target != "" {
		g.trees()[0].target = workspace.Target
	}
	if err := g.Refresh(); err != nil {
		return nil, spec.Classify(err, spec.WorkspaceInvalid)
	}
	report := &Report{Masks: g.queue.masks}
	for id, m := range g.credentials.made {
		if f, _ := g.stat(m.path); f.id == id && f.isRegular() {
			report.Committed = append(report.Committed, g.shown(m.path))
		}
	}
	slices.Sort(report.Committed)
	return report, nil
}
