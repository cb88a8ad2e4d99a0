package runtime

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"realm/spec"
	"realm/spec/profile"
)

// engine tells an engine's own bind mounts from its user's. A bundle does not
// say which are which, so this goes by where each engine keeps its files.
type engine struct {
	// bundle is free of links. Podman's is STORE/DRIVER-containers/ID/userdata.
	bundle, id string
}

// sharedFiles are what a pod's members get from its first container.
var sharedFiles = []string{"hosts", "hostname", "resolv.conf", "shm"}

// The program behind --init, or a pod's first process: its names, and where engines bind it.
var (
	initNames   = []string{"catatonit", "tini", "tini-static", "docker-init"}
	initTargets = []string{"/run/podman-init", "/dev/init", "/catatonit", "/sbin/docker-init", "/usr/sbin/docker-init", "/usr/bin/docker-init"}
)

// owns reports whether source is the engine's, and whether it may stay writable.
func (e engine) owns(source, target string, info fs.FileInfo) (owned, writable bool) {
	name, parent := filepath.Base(source), filepath.Dir(source)
	store := filepath.Dir(filepath.Dir(filepath.Dir(e.bundle)))
	_, below, inUserdata := strings.Cut(source, "-containers/"+e.id+"/userdata/")
	switch {
	case inUserdata:
		// An overlay there shows whatever folder the user named with :O.
		return !strings.HasPrefix(below, "overlay/"), name == "shm"
	case slices.Contains(sharedFiles, name) && (matches(parent, "*-containers/*/userdata") || matches(parent, "io.containerd.*/sandboxes/*")):
		return true, name == "shm"
	case name == "_data" && filepath.Dir(parent) == filepath.Join(store, "volumes"):
		return !showsHostFolder(source), true
	case spec.Within(source, "/var/lib/kubelet/pods"):
		// A subPath of a hostPath volume is bound there too.
		return !strings.Contains(source, "/volume-subpaths/") && !showsHostFolder(source), true
	}
	isProgram := info.Mode().IsRegular() && info.Mode()&0o111 != 0
	return isProgram && slices.Contains(initNames, name) && slices.Contains(initTargets, target), false
}

// matches compares the last three segments of a path with a pattern.
func matches(path, pattern string) bool {
	segments := strings.Split(path, "/")
	ok, _ := filepath.Match(pattern, filepath.Join(segments[max(0, len(segments)-3):]...))
	return ok
}

// showsHostFolder reports whether dir is a mount of a file system that the host
// has elsewhere too, or an overlay: a volume made with `-o o=bind` is a bind
// mount by another name.
func showsHostFolder(dir string) bool {
	if mounted, err := mountinfo.Mounted(dir); err != nil || !mounted {
		return err != nil
	}
	mounts, err := mountinfo.GetMounts(nil)
	i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == dir })
	if err != nil || i < 0 || mounts[i].FSType == "overlay" {
		return true
	}
	return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool {
		return m.Mountpoint != dir && m.Major == mounts[i].Major && m.Minor == mounts[i].Minor
	})
}

// engineSockets are named from the folder that usually holds them, /run or
// XDG_RUNTIME_DIR.
var engineSockets = []string{"docker.sock", "podman/podman.sock", "containerd/containerd.sock", "containerd/containerd.sock.ttrpc", "crio/crio.sock"}

func isEngineSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket &&
		slices.ContainsFunc(engineSockets, func(known string) bool { return filepath.Base(known) == filepath.Base(path) })
}

// engineSocketNear looks at source and in the usual places below it, with no
// walk: a folder that is granted is searched in full later, and any other is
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
