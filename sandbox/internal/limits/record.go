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

// Record notes in a container's folder the cgroup that is about to be made.
// remove is Reap for the same shim, which works even if the folder is deleted.
func Record(dir string, config *cgroups.Cgroup) (remove func() error, err error) {
	m, err := manager.New(config)
	if err != nil {
		return nil, fmt.Errorf("plan the cgroup: %w", err)
	}
	record := cgroupRecord{Config: config, Paths: m.GetPaths()}
	data, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
	return func() error { return record.remove(dir) }, os.WriteFile(filepath.Join(dir, cgroupRecordName), data, 0o600)
}

// Reap removes what a container left in and through its folder dir. Its
// processes must have ended or be ending, as they are once its shim is dead.
// It can be repeated.
func Reap(dir string) error {
	data, err := os.ReadFile(filepath.Join(dir, cgroupRecordName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A torn record was being written, so its cgroup was not yet made.
	var record cgroupRecord
	if json.Unmarshal(data, &record) != nil {
		return os.RemoveAll(dir)
	}
	return record.remove(dir)
}

func (r cgroupRecord) remove(dir string) error {
	if err := r.destroy(); err != nil {
		return fmt.Errorf("remove the cgroup: %w", err)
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
