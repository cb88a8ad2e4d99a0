package statedir

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"realm/shim/tool"
)

// Record is sessions/<sessionId>.json. A session id starts with its
// workspace's key, so that even an unreadable record can be cleared away.
type Record struct {
	RealmID           string     `json:"realmId"`
	SessionID         string     `json:"sessionId"`
	WorkspaceRoot     string     `json:"workspaceRoot"`
	State             tool.State `json:"state"`
	ControlSocketPath string     `json:"controlSocketPath"`
	ContainerID       *string    `json:"containerId"`
	// In a fork's session, WorkspaceRoot is the copy, and Origin the workspace.
	Origin string `json:"origin,omitempty"`
	Fork   string `json:"fork,omitempty"`
}

// WriteRecord replaces a record atomically. It does not sync: no session
// outlives the machine's power.
func (d Dir) WriteRecord(r Record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	path := d.join("sessions", r.SessionID+".json")
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return unusable(err)
	}
	_, err = f.Write(append(data, '\n'))
	if err = errors.Join(err, f.Close()); err == nil {
		err = replace(path, f.Name())
	}
	if err != nil {
		return unusable(errors.Join(err, removeIfThere(f.Name())))
	}
	return nil
}

// replace exchanges the files where it can. On a rename over a file, ext4 starts
// writing the new one to disk, which takes half a millisecond.
func replace(path, with string) error {
	if unix.Renameat2(unix.AT_FDCWD, with, unix.AT_FDCWD, path, unix.RENAME_EXCHANGE) == nil {
		return os.Remove(with)
	}
	return os.Rename(with, path)
}

// LiveRecords returns the records of the sessions that have a shim. The caller
// holds the folder's lock.
func (d Dir) LiveRecords() []Record {
	entries, _ := os.ReadDir(d.join("sessions"))
	var live []Record
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !strings.HasSuffix(entry.Name(), ".json") {
			continue
		}
		var r Record
		data, _ := os.ReadFile(d.join("sessions", entry.Name()))
		if json.Unmarshal(data, &r) != nil {
			continue
		}
		key, _, _ := strings.Cut(r.SessionID, "-")
		if pid, _ := d.Holder(key); pid != 0 {
			live = append(live, r)
		}
	}
	return live
}

// RemoveRecords removes every record whose name starts with prefix: a session
// id, or a key for all of a workspace's. The caller holds that workspace's lock.
func (d Dir) RemoveRecords(prefix string) error {
	entries, _ := os.ReadDir(d.join("sessions"))
	var errs []error
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			errs = append(errs, removeIfThere(d.join("sessions", entry.Name())))
		}
	}
	return errors.Join(errs...)
}
