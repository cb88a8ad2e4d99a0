package hostfs

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec"
	"realm/spec/change"
)

const (
	tempMark     = ".realm-tmp-"
	tempIDDigits = 16
)

// IsTemp reports whether a name has the form of a write's temporary file.
func IsTemp(name string) bool {
	at := len(name) - tempIDDigits - len(tempMark)
	return at > 0 && name[0] == '.' && strings.HasPrefix(name[at:], tempMark)
}

func tempName(name, id string) string {
	// ".env.ts.realm-tmp-…" would be masked as a credential, and a mask stays
	// on a file through its rename.
	if strings.HasPrefix(name+".", "env.") {
		name = "_" + name
	}
	return "." + strings.ToValidUTF8(name[:min(len(name), 200)], "") + tempMark + id
}

// TempName returns a new name under which to prepare the file name.
func TempName(name string) string { return tempName(name, tempID()) }

func tempID() string {
	var random [tempIDDigits / 2]byte
	_, _ = rand.Read(random[:])
	return hex.EncodeToString(random[:])
}

// temp is the name under which something is prepared. It lies in the nearest
// folder that exists, so that a write that fails leaves no parents behind.
type temp struct {
	dir  int
	name string
	// note is its file in the journal, if there is one.
	note string
}

func (p *Place) newTemp() (*temp, error) {
	id := tempID()
	dir, err := unix.FcntlInt(uintptr(p.dir), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, failure(p.Path, err)
	}
	t := &temp{dir: dir, name: tempName(p.name(), id)}
	if p.w.journal != "" {
		t.note = p.w.journal + id
		if err := os.WriteFile(t.note, []byte(path.Join(p.folder(), t.name)), 0o600); err != nil {
			t.discard()
			return nil, spec.Errorf(spec.StateUnusable, "cannot note the write in the state folder: %w", err)
		}
	}
	return t, nil
}

func (t *temp) moveTo(p *Place) error {
	if err := p.makeParents(); err != nil {
		return err
	}
	return p.observed(change.Link, p.Path, "", func() error { return unix.Renameat(t.dir, t.name, p.dir, p.name()) })
}

// discard removes what was not moved. The note stays for as long as that does.
func (t *temp) discard() {
	defer unix.Close(t.dir)
	if err := unix.Unlinkat(t.dir, t.name, 0); t.note != "" && (err == nil || errors.Is(err, unix.ENOENT)) {
		_ = os.Remove(t.note)
	}
}

// KeepJournal removes the temporary files that a killed process left, and has
// later writes note theirs, so that finding them takes no walk of the tree. A
// note is a file outside the workspace, named prefix and an id, that holds the
// temporary file's path. The caller is the workspace's only writer, and has not
// yet written.
func (w *Workspace) KeepJournal(prefix string) error {
	folder, start := filepath.Split(prefix)
	notes, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, note := range notes {
		if file := folder + note.Name(); strings.HasPrefix(note.Name(), start) && w.removeNoted(file) {
			_ = os.Remove(file)
		}
	}
	w.journal = prefix
	return nil
}

// removeNoted removes the temporary file that a note names, and reports whether
// the note can go too. A file that cannot be removed now
// is no reason to refuse a session, and is tried again at the next start.
func (w *Workspace) removeNoted(note string) bool {
	rel, err := os.ReadFile(note)
	if err != nil || !IsTemp(path.Base(string(rel))) {
		return true
	}
	p, err := w.At(string(rel))
	if err != nil {
		return spec.CodeOf(err) != spec.IOFailed
	}
	defer p.Close()
	return p.Unlink() == nil
}
