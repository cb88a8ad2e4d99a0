package sandbox

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"realm/sandbox/internal/mounter"
	"realm/spec"
)

// Mask applies masks to the live container, in order. Applying one twice
// changes nothing, and one whose path does not exist is passed over. Each call
// starts a process, so callers batch.
func (s *Sandbox) Mask(masks []spec.Mask) error { return s.Update(masks, nil) }

// Update is Mask that also gives new contents to some of Config.Files, which
// must lie in spec.OwnDir.
func (s *Sandbox) Update(masks []spec.Mask, files map[string]string) error {
	if h := s.config.Hosted; h != nil {
		if err := h.furnish(files); err != nil {
			return err
		}
		files = nil
	}
	if len(masks)+len(files) == 0 {
		return nil
	}
	masks = slices.Clone(masks)
	for i := range masks {
		masks[i].Path = s.inside(masks[i].Path)
	}
	var batch bytes.Buffer
	if err := gob.NewEncoder(&batch).Encode(mounter.Batch{Masks: masks, Files: files}); err != nil {
		return err
	}
	child := &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{"realm-shim", "mask"},
		Env:        []string{"GOMAXPROCS=1"},
		Stdin:      &batch,
		ExtraFiles: []*os.File{s.mounts},
	}
	if said, err := child.CombinedOutput(); err != nil {
		return fmt.Errorf("apply masks: %w: %s", err, bytes.TrimSpace(said))
	}
	return nil
}
