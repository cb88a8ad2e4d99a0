package limits

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
)

// cgroupRecord is written before the cgroup is made. libcontainer's own state
// comes later, so a shim killed in between would leave a cgroup that nothing names.
type cgroupRecord struct {
	Config *cgroups.Cgroup   `json:"config"`
	Paths  map[string]string `json:"paths"`
}

const cgroupRecordName = "cgroup.json"

// Record notes in a container's folder the cgroup that is about to be made, and returns the note.
func Record(dir string, config *cgroups.Cgroup, paths map[string]string) (note []byte, err error) {
	if note, err = json.Marshal(cgroupRecord{Config: config, Paths: paths}); err != nil {
		return nil, err
	}
	return note, os.WriteFile(filepath.Join(dir, cgroupRecordName), note, 0o600)
}

// Reap removes what a container left in and through its folder dir. Its
// processes must have ended or be ending, as they are once its shim is dead.
// It can be repeated.
func Reap(dir string) error {
	note, err := os.ReadFile(filepath.Join(dir, cgroupRecordName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return Remove(dir, note)
}

// Remove is Reap for one who has the note, and works even if the folder was deleted.
func Remove(dir string, note []byte) error {
	// A torn note was being written, so its cgroup was not yet made.
	var record cgroupRecord
	if json.Unmarshal(note, &record) == nil {
		if err := record.destroy(); err != nil {
			return fmt.Errorf("remove the cgroup: %w", err)
		}
	}
	return os.RemoveAll(dir)
}

func (r cgroupRecord) destroy() error {
	m, err := manager.NewWithPaths(r.Config, r.Paths)
	if err != nil {
		return err
	}
	// A cgroup is busy until the kernel has finished with its last process.
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if err := m.Destroy(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
