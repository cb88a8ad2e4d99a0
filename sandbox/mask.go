package sandbox

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"realm/sandbox/internal/mounter"
	"realm/spec"
)

// mounterDelay is how long a session lasts before its mounter is started
// unasked. A short one is spared the process, and in a long one the first mask
// does not wait for it.
const mounterDelay = 250 * time.Millisecond

// openMounter readies the container for masks.
func (s *Sandbox) openMounter() (err error) {
	if s.mounter, err = mounter.NewClient(s.pid); err != nil {
		return err
	}
	// If this fails, the first mask tries again and reports why.
	time.AfterFunc(mounterDelay, func() { _ = s.mounter.Apply(mounter.Batch{}) })
	return nil
}

// Mask applies masks to the live container, in order. Applying one twice
// changes nothing, and one whose path does not exist is passed over.
func (s *Sandbox) Mask(masks []spec.Mask) error { return s.Update(masks, nil) }

// Update is Mask that also gives new contents to some of Config.Files, which
// must lie in spec.OwnDir.
func (s *Sandbox) Update(masks []spec.Mask, files map[string]string) error {
	masks, all := slices.Clone(masks), map[string]string{}
	maps.Copy(all, files)
	fresh := s.standIns.prepare(masks, all)
	batch := mounter.Batch{Masks: masks, Files: all}
	if h := s.config.Hosted; h != nil {
		if err := h.Furnish(all); err != nil {
			return err
		}
		batch.Files = nil
	}
	s.grafts.mu.RLock()
	defer s.grafts.mu.RUnlock()
	for i := range masks {
		masks[i].Path = s.inside(masks[i].Path)
		masks[i] = s.grafts.redirect(masks[i])
	}
	if err := s.mount(batch); err != nil {
		return err
	}
	s.standIns.applied(s.pid, fresh, all)
	return nil
}

// mount hands the mounter a batch whose paths are the container's.
func (s *Sandbox) mount(batch mounter.Batch) error {
	if len(batch.Masks)+len(batch.Files)+len(batch.Binds) == 0 {
		return nil
	}
	if err := s.mounter.Apply(batch); err != nil {
		return fmt.Errorf("apply masks: %w", err)
	}
	return nil
}
