// Package layout decides what a container of Realm's own is made of: who its
// commands are, the files and mounts of its root, and its variables. It trusts
// the host's system, and no other.
package layout

import (
	"golang.org/x/sys/unix"

	"realm/internal/imagestore"
	"realm/sandbox/internal/hosted"
	"realm/spec"
	"realm/spec/change"
)

// Config describes a session's container.
type Config struct {
	// ID names the container and its cgroup, so it must be unique on the host.
	ID string
	// Dir is a folder, not yet made, for the container's state.
	Dir       string
	Workspace string
	// Inside is where commands see the workspace, if not at its own path.
	Inside string
	// Pin is the workspace as it was bound.
	Pin unix.Stat_t
	// Home is the host folder that holds the private home.
	Home string
	// HomeFolders are names in it that are made if they are missing.
	HomeFolders []string
	// Policy's mounts must have sources that are free of links.
	Policy spec.Policy
	// StarterPath is the PATH of whoever started the session.
	StarterPath string
	Umask       uint32
	// Env holds further variables, which the policy's override.
	Env map[string]string
	// Files holds further read-only files by their path inside.
	Files map[string]string
	// Links holds further links of the root, with where each leads.
	Links map[string]string
	// Image, if set, takes the place of the host's system.
	Image *imagestore.Image
	// EtcCache is a host folder for the copy of /etc's public files.
	EtcCache string
	// Hosted, if set, is an engine's container to use instead of making one.
	Hosted *hosted.Container
	// Arbiter rules on the changes that reach the write gate.
	Arbiter change.Arbiter
}
