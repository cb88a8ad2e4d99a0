package statedir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"realm/spec"
)

// A fork is the folder forks/<workspace's key>/<name>. It gets that name last
// and loses it first, each by one rename, so a fork is whole or it is not there.
// A folder whose name starts with a dot is being made or removed by whoever has
// it locked; if nobody has, that process was killed.

const (
	forkRecord  = "fork.json"
	forkVersion = 1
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
func (f Fork) Tree() string { return filepath.Join(f.Dir, spec.ForkTree) }

// ForkPlace returns the record that a new fork would get.
func (d Dir) ForkPlace(workspace, name string) Fork {
	dir := filepath.Join(spec.Resolve(string(d)), "forks", Key(workspace), name)
	return Fork{Version: forkVersion, Name: name, Workspace: workspace, CreatedAt: time.Now().UTC(), Dir: dir}
}

// Fork reads one record.
func (d Dir) Fork(workspace, name string) (Fork, error) {
	if err := spec.CheckForkName(name); err != nil {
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
