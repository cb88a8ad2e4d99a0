package layout

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"realm/sandbox/internal/skeleton"
	"realm/spec"
	"realm/spec/profile"
)

// ImageDir is where a container has the whole of its image.
const ImageDir = spec.OwnDir + "/image"

// linkedFolders hold many small entries. Where one is not shown whole, each
// would cost a mount.
var linkedFolders = []string{"/etc", "/var", "/lib", "/usr/lib"}

// adoptImage fills in the system from an image. Unlike a rootfs it needs no
// search for sockets, since the store holds none, and it keeps its /root and
// /home, where tools are often installed.
func (s *system) adoptImage(own []profile.Bind) error {
	s.binds = append(s.binds, profile.Bind{Source: s.rootfs, Target: ImageDir})
	taken := s.taken(own, spec.OwnDir, spec.HostDir)
	if !s.holdsAny("/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1") {
		// An agent may bring the host's glibc, and only a folder that is not shown whole can gain mounts.
		for _, dir := range []string{"/lib", "/lib64"} {
			for dir = s.resolve(dir); dir != "/" && !taken[dir]; dir = filepath.Dir(dir) {
				taken[dir] = false
			}
		}
	}
	if err := s.fillAround(taken, s.showFromImage); err != nil {
		return spec.Errorf(spec.SandboxStartFailed, "cannot use the image: %w", err).WithHint("name an image of a whole system in the policy")
	}
	return nil
}

// showFromImage binds a folder, so that the programs in it know their usual
// paths. What is small gets a link into ImageDir, for a fraction of the time.
func (s *system) showFromImage(path string, isDir bool) error {
	switch source := filepath.Join(s.rootfs, path); {
	case !isDir, slices.ContainsFunc(linkedFolders, func(dir string) bool { return spec.Within(filepath.Dir(path), dir) }):
		s.link(path, ImageDir+path)
	case isEmpty(source):
		// A folder of the root's own can gain mounts later.
		s.nodes = append(s.nodes, skeleton.Node{Path: path, Mode: fs.ModeDir | 0o755})
	default:
		s.binds = append(s.binds, profile.Bind{Source: source, Target: path})
	}
	return nil
}

func isEmpty(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// imageEnvironment returns the image's variables. Go's and Rust's own images send
// downloads to a folder of the image, which is read-only here, so unless it has
// some already, they go to the private home.
func (c *Config) imageEnvironment() map[string]string {
	env := map[string]string{"PATH": strings.Join(spec.StandardPath(), ":")}
	maps.Copy(env, c.Image.Env)
	root := &system{rootfs: c.Image.Root}
	if path := env["GOPATH"]; path != "" && path != profile.Home+"/go" && !root.holdsAny(filepath.SplitList(path)[0]+"/pkg/mod") {
		env["GOPATH"] = profile.Home + "/go:" + path
	}
	if path := env["CARGO_HOME"]; path != "" && !root.holdsAny(path+"/registry", path+"/config.toml") {
		env["CARGO_HOME"] = profile.Home + "/.cargo"
	}
	return env
}

// withImagePath adds to the policy's PATH the image's folders that it lacks,
// ahead of the system's. `realmctl init --toolchains` sets one PATH for all
// workspaces, which would otherwise hide an image's tools.
func withImagePath(policy, image string) string {
	dirs := filepath.SplitList(policy)
	lacking := slices.DeleteFunc(filepath.SplitList(image), func(dir string) bool { return slices.Contains(dirs, dir) })
	at := slices.IndexFunc(dirs, func(dir string) bool { return slices.Contains(spec.StandardPath(), dir) })
	if at < 0 {
		at = len(dirs)
	}
	return strings.Join(slices.Insert(dirs, at, lacking...), ":")
}
