package statedir

import (
	"errors"
	"io/fs"
	"os"
)

// engineNote holds the id of the engine's container that a workspace last ran
// in. It outlasts that container, until the user chooses the host's system. A
// fork has a note only once the user has so chosen for it alone.
func (d Dir) engineNote(workspace, fork string) string {
	return d.join("engine", Key(Subject(workspace, fork)))
}

func (d Dir) writeEngineNote(path, content string) error {
	if err := errors.Join(os.MkdirAll(d.join("engine"), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		return unusable(err)
	}
	return nil
}

// NoteEngine records that a workspace runs in an engine's container.
func (d Dir) NoteEngine(workspace, containerID string) error {
	return d.writeEngineNote(d.engineNote(workspace, ""), containerID)
}

// LastEngine returns the container of NoteEngine, unless ForgetEngine came later.
func (d Dir) LastEngine(workspace, fork string) (containerID string, noted bool) {
	id, err := os.ReadFile(d.engineNote(workspace, ""))
	if noted = !errors.Is(err, fs.ErrNotExist); noted && fork != "" {
		_, err := os.Lstat(d.engineNote(workspace, fork))
		noted = err != nil
	}
	return string(id), noted
}

// ForgetEngine takes the note back, for the workspace or for one of its forks.
func (d Dir) ForgetEngine(workspace, fork string) error {
	if fork != "" {
		return d.writeEngineNote(d.engineNote(workspace, fork), "")
	}
	if err := removeIfThere(d.engineNote(workspace, "")); err != nil {
		return unusable(err)
	}
	return nil
}
