package runtime

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"realm/spec/profile"
)

// engineSockets are the paths of engines' sockets, relative to /run or XDG_RUNTIME_DIR.
var engineSockets = []string{"docker.sock", "podman/podman.sock", "containerd/containerd.sock", "containerd/containerd.sock.ttrpc", "crio/crio.sock"}

func isEngineSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket &&
		slices.ContainsFunc(engineSockets, func(known string) bool { return filepath.Base(known) == filepath.Base(path) })
}

// engineSocketNear returns an engine's socket that is source or lies in a usual place below it,
// or "". It need not walk the tree: a granted folder is searched in full later, and any other is
// refused anyway.
func engineSocketNear(source string) string {
	candidates := []string{source}
	for _, known := range engineSockets {
		candidates = append(candidates, filepath.Join(source, filepath.Base(known)), filepath.Join(source, known), filepath.Join(source, "run", known))
	}
	if i := slices.IndexFunc(candidates, isEngineSocket); i >= 0 {
		return candidates[i]
	}
	return ""
}

func refuseSocket(flag, socket string) error {
	return profile.Refusal(flag, "%q is a container engine's socket, which gives the host to whoever connects", socket)
}
