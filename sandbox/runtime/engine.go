package runtime

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"

	"realm/spec"
)

// engine tells an engine's own bind mounts from its user's. A bundle does not
// say which are which, so this goes by where each engine keeps its files.
type engine struct {
	// id is the container's.
	id string
	// volumes holds the folders in which Podman may keep named volumes.
	volumes []string
	// pod is the kubelet's uid for the container's pod, and sandbox is containerd's id for that pod.
	pod, sandbox string
	mounts       mountTable
}

// findEngine takes the bundle's folder, free of links, and its annotations.
func findEngine(bundle, id string, annotations map[string]string) (*engine, error) {
	e := &engine{id: id}
	// Ignore these annotations under Podman. It never sets them, but Podman 4 copies an image's
	// annotations into the bundle, so an image could forge them.
	if !endsIn(bundle, "*-containers/*/userdata") {
		e.pod, e.sandbox = annotations["io.kubernetes.cri.sandbox-uid"], annotations["io.kubernetes.cri.sandbox-id"]
	}
	// Podman's bundle is STORE/DRIVER-containers/ID/userdata, unless the store is transient.
	e.volumes = []string{filepath.Join(bundle, "../../../volumes")}
	// The runtime's parent is Podman's conmon. Its arguments hold the command that cleans up
	// after the container, which names the volumes' folder wherever that is.
	argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", os.Getppid()))
	if _, rest, ok := strings.Cut(string(argv), "\x00--volumepath\x00--exit-command-arg\x00"); ok {
		dir, _, _ := strings.Cut(rest, "\x00")
		e.volumes = append(e.volumes, spec.Resolve(dir))
	}
	var err error
	e.mounts, err = mountinfo.GetMounts(nil)
	return e, err
}

// owns reports whether source is the engine's, and whether it may stay writable.
func (e *engine) owns(source string) (owned, writable bool) {
	if isSubPath(source) {
		// A subpath is the engine's if the volume that it was taken from is. That volume must
		// lie in the same pod folder as the subpath: with subPathExpr, a pod can make a folder
		// named after its uid in any hostPath, which would pass for the kubelet's.
		home, _ := e.podFolder(source)
		owned = slices.ContainsFunc(e.mounts.aliases(source), func(alias string) bool {
			dir, _ := e.podFolder(alias)
			return dir == home && e.inOwnVolume(alias)
		})
		return owned, owned
	}
	name, parent := filepath.Base(source), filepath.Dir(source)
	_, below, inUserdata := strings.Cut(source, "-containers/"+e.id+"/userdata/")
	// If the id of the pod's first container is known, accept shared files only from that container.
	first := cmp.Or(e.sandbox, "*")
	switch _, inPod := e.podFolder(source); {
	case inUserdata:
		// An overlay there shows whatever folder the user named with :O.
		return !strings.HasPrefix(below, "overlay/"), name == "shm"
	case slices.Contains(sharedFiles, name) && (endsIn(parent, "*-containers/"+first+"/userdata") || endsIn(parent, "io.containerd.*/sandboxes/"+first)):
		return true, name == "shm"
	case e.volumeOf(source) == source, strings.HasPrefix(inPod, "volumes/"):
		owned = e.inOwnVolume(source)
		return owned, owned
	case inPod == "etc-hosts":
		return true, false
	case matches(inPod, "containers/*/*"):
		// The file for the container's termination message.
		return true, true
	case endsIn(parent, "io.containerd.*/containers/"+e.id+"/volumes"):
		// A VOLUME of the image.
		return true, true
	}
	// A pod's volume of the type image.
	return e.sandbox != "" && strings.Contains(source, "/io.containerd.grpc.v1.cri/image-volumes/"+e.sandbox+"/"), false
}

// sharedFiles are what a pod's members get from its first container.
var sharedFiles = []string{"hosts", "hostname", "resolv.conf", "shm"}

// podFolder splits a path that lies in the kubelet's folder for this pod. The
// pod's uid finds that folder wherever the kubelet's root is. An engine that
// does not name the pod is taken to use the usual root.
func (e *engine) podFolder(path string) (dir, below string) {
	if e.pod != "" {
		root, rest, _ := strings.Cut(path, "/pods/"+e.pod+"/")
		return filepath.Join(root, "pods", e.pod), rest
	}
	const pods = "/var/lib/kubelet/pods/"
	if rest, ok := strings.CutPrefix(path, pods); ok {
		uid, below, _ := strings.Cut(rest, "/")
		return pods + uid, below
	}
	return "", ""
}

// volumeOf returns the top of the engine's volume that holds path, or "".
func (e *engine) volumeOf(path string) string {
	for _, dir := range e.volumes {
		if rest, ok := strings.CutPrefix(path, dir+"/"); ok {
			if parts := strings.Split(rest, "/"); len(parts) >= 2 && parts[1] == "_data" {
				return filepath.Join(dir, parts[0], "_data")
			}
		}
	}
	// The kubelet's are volumes/PLUGIN/NAME.
	dir, below := e.podFolder(path)
	if parts := strings.Split(below, "/"); len(parts) >= 3 && parts[0] == "volumes" {
		return filepath.Join(dir, filepath.Join(parts[:3]...))
	}
	return ""
}

// inOwnVolume reports whether path is in a volume that has storage of its own. Some volumes only
// show a host folder, such as Podman's with `-o o=bind` and a local persistent volume, and those do not count.
func (e *engine) inOwnVolume(path string) bool {
	top := e.volumeOf(path)
	return top != "" && !slices.ContainsFunc(e.mounts, func(m *mountinfo.Info) bool {
		return spec.Within(m.Mountpoint, top) && spec.Within(path, m.Mountpoint) && e.mounts.showsHostFolder(m)
	})
}

// hostPath returns the host folder that a volume or a subpath shows, so that the policy can
// judge it. Any other source is returned unchanged.
func (e *engine) hostPath(source string) string {
	if isSubPath(source) || e.volumeOf(source) != "" {
		for _, alias := range e.mounts.aliases(source) {
			if !isVolumeMount(alias) && e.volumeOf(alias) == "" && sameFile(alias, source) {
				return alias
			}
		}
	}
	return source
}

// isSubPath reports whether path is where Podman or a kubelet binds a part of a volume.
func isSubPath(path string) bool {
	return endsIn(path, "*-containers/*/userdata/subpath*") || endsIn(path, "pods/*/volume-subpaths/*/*/*")
}

// isVolumeMount reports whether an engine mounts volumes at or above path, for
// any container. A CSI driver mounts a disk under plugins, and binds it from there.
func isVolumeMount(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if isSubPath(path) || endsIn(path, "pods/*/volumes/kubernetes.io~*") || endsIn(path, "plugins/kubernetes.io") {
			return true
		}
	}
	return false
}

// The program behind --init, or a pod's first process: its names, and where engines bind it.
var (
	initNames   = []string{"catatonit", "tini", "tini-static", "docker-init"}
	initTargets = []string{"/run/podman-init", "/dev/init", "/catatonit", "/sbin/docker-init", "/usr/sbin/docker-init", "/usr/bin/docker-init"}
)

func isInitProgram(m *specs.Mount, info fs.FileInfo) bool {
	isProgram := info.Mode().IsRegular() && info.Mode()&0o111 != 0
	return isProgram && slices.Contains(initNames, filepath.Base(m.Source)) && slices.Contains(initTargets, m.Destination)
}

// endsIn compares a pattern with as many of a path's last segments as it has.
func endsIn(path, pattern string) bool {
	segments := strings.Split(path, "/")
	return matches(filepath.Join(segments[max(0, len(segments)-strings.Count(pattern, "/")-1):]...), pattern)
}

func matches(path, pattern string) bool {
	ok, _ := filepath.Match(pattern, path)
	return ok
}

// mountTable holds the host's mounts, each listed after those that it is mounted on.
type mountTable []*mountinfo.Info

func sameDevice(a, b *mountinfo.Info) bool { return a.Major == b.Major && a.Minor == b.Minor }

// aliases returns the other paths that lead to what is mounted at point.
func (t mountTable) aliases(point string) (paths []string) {
	for _, top := range slices.Backward(t) {
		if top.Mountpoint != point {
			continue
		}
		for _, m := range t {
			if m.Mountpoint != point && sameDevice(m, top) && spec.Within(top.Root, m.Root) {
				paths = append(paths, filepath.Join(m.Mountpoint, strings.TrimPrefix(top.Root, m.Root)))
			}
		}
		break
	}
	return paths
}

// showsHostFolder reports whether a volume's mount is an overlay, or of a file
// system that the host has mounted for itself too.
func (t mountTable) showsHostFolder(volume *mountinfo.Info) bool {
	return volume.FSType == "overlay" || slices.ContainsFunc(t, func(m *mountinfo.Info) bool {
		return sameDevice(m, volume) && m.Mountpoint != volume.Mountpoint && !isVolumeMount(m.Mountpoint)
	})
}
