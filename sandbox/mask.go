package sandbox

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"realm/spec"
)

// Mask applies masks to the live container, in order. Applying one twice
// changes nothing, and one whose path does not exist is passed over. Each call
// starts a process, so callers batch.
func (s *Sandbox) Mask(masks []spec.Mask) error {
	if len(masks) == 0 {
		return nil
	}
	masks = slices.Clone(masks)
	for i := range masks {
		masks[i].Path = s.inside(masks[i].Path)
	}
	var batch bytes.Buffer
	if err := gob.NewEncoder(&batch).Encode(masks); err != nil {
		return err
	}
	mounter := &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{"realm-shim", "mask"},
		Env:        []string{"GOMAXPROCS=1"},
		Stdin:      &batch,
		ExtraFiles: []*os.File{s.mounts},
	}
	if said, err := mounter.CombinedOutput(); err != nil {
		return fmt.Errorf("apply masks: %w: %s", err, bytes.TrimSpace(said))
	}
	return nil
}
