package statedir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"realm/shim/tool"
	"realm/spec"
)

// A fork is the folder forks/<workspace's key>/<name>. It gets that name last
// and loses it first, each by one rename, so a fork is whole or it is not there.
// Before and after, it is named by a dot and the key of its session, and is being
// made or removed by whoever has it locked; if nobody has, that process was killed.
// While that name exists the fork does not, so all that has its key may go.

const (
	forkRecord  = "fork.json"
	forkVersion = 1
	maxForkName = 64
)

// Fork is a fork's record.
type Fork struct {
	Version   int       `json:"version"`
	Name      string    `json:"name"`
	Workspace string    `json:"workspace"`
	CreatedAt time.Time `json:"createdAt"`
	// Dir is its folder, free of links.
	Dir string `json:"-"`
}

// CheckForkName allows what is safe as a file's name, in a branch's, and in a shell.
func CheckForkName(name string) error {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > maxForkName || strings.Trim(name, letters+"._-") != "" || !strings.Contains(letters, name[:1]) ||
		strings.Contains(name, "..") || strings.HasSuffix(name, ".") || strings.HasSuffix(name, ".lock") {
		return spec.Errorf(spec.SchemaInvalid, "%.80q cannot name a fork", name).
			WithHint("use up to %d letters, digits, dots, dashes and underscores, as in fix-login; it must also suit a git branch", maxForkName)
	}
	return nil
}

// Subject is what a session's key is made from: the workspace, or its fork.
func Subject(workspace, fork string) string {
	if fork == "" {
		return workspace
	}
	return workspace + "\x00" + fork
}

// Key names the fork's session, home and history.
func (f Fork) Key() string { return Key(Subject(f.Workspace, f.Name)) }

// Tree is the copy of the workspace.
func (f Fork) Tree() string { return filepath.Join(f.Dir, "tree") }

// Public is what the record alone says.
func (f Fork) Public() tool.Fork {
	return tool.Fork{Name: f.Name, WorkspaceRoot: f.Workspace, Path: f.Tree(), CreatedAt: f.CreatedAt}
}

// ForkPlace returns the record that a new fork would get.
func (d Dir) ForkPlace(workspace, name string) Fork {
	dir := filepath.Join(spec.Resolve(string(d)), "forks", Key(workspace), name)
	return Fork{Version: forkVersion, Name: name, Workspace: workspace, CreatedAt: time.Now().UTC(), Dir: dir}
}

// Fork reads one record.
func (d Dir) Fork(workspace, name string) (Fork, error) {
	if err := CheckForkName(name); err != nil {
		return Fork{}, err
	}
	f, err := readFork(d.ForkPlace(workspace, name).Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return f, spec.Errorf(spec.NotFound, "%s has no fork named %s", workspace, name).
			WithHint("see `realmctl fork list`, or make it with `realmctl fork new %s`", name)
	}
	return f, err
}

func readFork(dir string) (f Fork, err error) {
	f.Dir = dir
	data, err := os.ReadFile(filepath.Join(dir, forkRecord))
	if err == nil {
		err = json.Unmarshal(data, &f)
	}
	if err == nil && f.Version != forkVersion {
		err = errors.New("it was made by another version of Realm")
	}
	if err != nil {
		return f, spec.Errorf(spec.StateUnusable, "cannot read the fork in %s: %w", dir, err).WithHint("save what you need from %s, then remove %s", f.Tree(), dir)
	}
	return f, nil
}

// Forks lists the readable forks of a workspace, or with "" of all, oldest first.
func (d Dir) Forks(workspace string) (forks []Fork) {
	for _, dir := range d.forkFolders(workspace) {
		if f, err := readFork(dir); err == nil && !isTransient(dir) {
			forks = append(forks, f)
		}
	}
	slices.SortFunc(forks, func(a, b Fork) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return forks
}

func isTransient(dir string) bool {
	key, dotted := strings.CutPrefix(filepath.Base(dir), ".")
	return dotted && len(key) == len(Key(""))
}

func (d Dir) forkFolders(workspace string) (dirs []string) {
	top := filepath.Join(spec.Resolve(string(d)), "forks")
	keys, _ := os.ReadDir(top)
	for _, key := range keys {
		if workspace == "" || key.Name() == Key(workspace) {
			names, _ := os.ReadDir(filepath.Join(top, key.Name()))
			for _, name := range names {
				dirs = append(dirs, filepath.Join(top, key.Name(), name.Name()))
			}
		}
	}
	return dirs
}
