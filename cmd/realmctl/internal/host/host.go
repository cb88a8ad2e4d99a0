// Package host registers Realm with the programs that will start it. Their
// configuration is the user's: a change touches only Realm's own entry, and a
// file that cannot be understood is left as it is.
package host

import (
	"bytes"
	"slices"
	"strings"

	"realm/spec"
)

// Paths are what a registration pins. All are absolute, since a host starts
// Realm with few environment variables. The workspace is not among them.
type Paths struct {
	Home, Realmctl, Policy, StateDir string
}

// Host is one program's way of being told about Realm.
type Host struct {
	Name string

	file func(Paths) string
	// public says that other users may have to read the file.
	public bool
	// install and uninstall turn the file's content into what it should be. Nil
	// stands for a file that does not exist, on either side.
	install   func(old []byte, p Paths) ([]byte, error)
	uninstall func(old []byte) ([]byte, error)
	// command is what the host will run.
	command func(Paths) []string
	// advice says what the user has left to do.
	advice func(p Paths, file string) string
}

// All returns the table of hosts.
func All() []Host {
	return []Host{
		omp(),
		claude(),
		codex(),
		gemini(),
		cursor(),
		podman(),
	}
}

// Names lists the hosts.
func Names() (names []string) {
	for _, h := range All() {
		names = append(names, h.Name)
	}
	return names
}

// Find returns the host with this name.
func Find(name string) (Host, error) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return Host{}, spec.Errorf(spec.NotFound, "there is no host named %q", name).WithHint("choose one of %s", strings.Join(Names(), ", "))
	}
	return All()[i], nil
}

// Action is what happens to a host's file.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
	None   Action = "none"
)

// Change is a planned change to a host's file. Nothing happens until Apply.
type Change struct {
	Host   string `json:"host"`
	File   string `json:"file"`
	Action Action `json:"action"`
	// Command and Advice are set for an install.
	Command []string `json:"command,omitempty"`
	Advice  string   `json:"advice,omitempty"`

	before, after []byte
	public        bool
}

// Install plans Realm's registration, or brings it up to date.
func (h Host) Install(p Paths) (*Change, error) {
	c, err := h.plan(p, func(old []byte) ([]byte, error) { return h.install(old, p) })
	if err == nil {
		c.Command, c.Advice = h.command(p), h.advice(p, c.File)
	}
	return c, err
}

// Uninstall plans the registration's removal.
func (h Host) Uninstall(p Paths) (*Change, error) {
	return h.plan(p, func(old []byte) ([]byte, error) {
		if old == nil {
			return nil, nil
		}
		return h.uninstall(old)
	})
}

func (h Host) plan(p Paths, edit func([]byte) ([]byte, error)) (c *Change, err error) {
	c = &Change{Host: h.Name, File: h.file(p), public: h.public}
	if c.before, err = read(c.File); err != nil {
		return nil, err
	}
	if c.after, err = edit(c.before); err != nil {
		return nil, spec.Errorf(spec.SchemaInvalid, "%s: %w", c.File, err).WithHint("the file is unchanged; correct it and run this again")
	}
	switch {
	case c.before != nil && c.after == nil:
		c.Action = Delete
	case bytes.Equal(c.before, c.after):
		c.Action = None
	case c.before == nil:
		c.Action = Create
	default:
		c.Action = Update
	}
	return c, nil
}
