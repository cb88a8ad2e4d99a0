package layout

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/skeleton"
	"realm/spec"
	"realm/spec/profile"
)

// Layout is a Config worked out against this host.
type Layout struct {
	Input profile.Input
	// Nodes returns the files of the root, once. On the host's system it is only now that
	// Files, Links and HomeFolders are read, and libcontainer can make the namespaces meanwhile.
	Nodes func() ([]skeleton.Node, error)
	// Masks are applied before any command runs.
	Masks []spec.Mask
}

// New works out a container of Realm's own, and makes its private home.
func New(c *Config) (*Layout, error) {
	id := identify(&c.Pin)
	own, err := c.binds(id)
	if err != nil {
		return nil, err
	}
	root, finish := &system{}, func() error { return nil }
	if c.Policy.OnHostSystem() {
		mirror := root.bindPackaged(c.EtcCache)
		finish = func() error {
			root.furnish(id, c.Files, own)
			err := root.adoptHost()
			root.adoptPackaged(mirror, own)
			root.adoptLinks(c.Links, own)
			return err
		}
	} else if root, err = c.otherSystem(id, own); err != nil {
		return nil, err
	}
	binds, early := divide(append(root.binds, own...))
	l := &Layout{Nodes: func() ([]skeleton.Node, error) {
		c.makeHomeFolders(id)
		err := finish()
		return append(root.nodes, early...), err
	}}
	l.Masks = append(root.masks, homePins(own)...)
	l.Input = profile.Input{
		Identity:     id,
		Root:         skeleton.Staging,
		Binds:        binds,
		ScratchBytes: c.Policy.Limits.MemoryBytes,
		// The commands' variables are not meant for the supervisor. Without this one, libcontainer would look it up.
		Env:   []string{"HOME=" + profile.Home},
		Umask: c.Umask,
		// A shared checkout's folders are setgid, and chmod repeats the bit.
		AllowSetgid: c.Pin.Mode&unix.S_ISGID != 0 && !standsInForRoot(id),
	}
	return l, nil
}

// divide takes out the binds of Realm's own files, where the init can make them for a tenth of
// libcontainer's time. Root's init runs as another user, who may not reach their sources.
func divide(all []profile.Bind) (binds []profile.Bind, nodes []skeleton.Node) {
	for _, b := range all {
		if os.Geteuid() != 0 && slices.Contains([]string{profile.Supervisor, profile.Init, packagedDir}, b.Target) {
			nodes = append(nodes, skeleton.Node{Path: b.Target, BindOf: b.Source})
		} else {
			binds = append(binds, b)
		}
	}
	return binds, nodes
}

// otherSystem works out the policy's rootfs or image.
func (c *Config) otherSystem(id profile.Identity, own []profile.Bind) (*system, error) {
	root := &system{rootfs: c.Policy.Rootfs}
	if c.Image != nil {
		root.rootfs = c.Image.Root
	}
	root.furnish(id, c.Files, own)
	switch {
	case linkedDynamically():
		return nil, spec.Errorf(spec.SandboxStartFailed, "this realm-shim would load its libraries from the image or rootfs").WithHint("build it with `make build`, which links it statically")
	case c.Policy.Image == "":
		return root, root.borrow(own)
	case c.Image == nil:
		return nil, spec.Errorf(spec.ImageMissing, "the image %s is not open", c.Policy.Image)
	}
	return root, root.adoptImage(own)
}

// InitProgram returns the realm-init beside this program. An install that names
// only the programs of an earlier release has none, and then it is the shim
// itself, which has the same stages and is only slower to start.
func InitProgram() (string, error) {
	self, err := os.Executable()
	small := filepath.Join(filepath.Dir(self), "realm-init")
	if _, missing := os.Stat(small); missing != nil {
		return self, err
	}
	return small, err
}

func (c *Config) makeHomeFolders(id profile.Identity) {
	for _, name := range c.HomeFolders {
		// Neither call follows a link that a command has put there.
		if path := filepath.Join(c.Home, name); os.Mkdir(path, 0o700) == nil {
			_ = os.Lchown(path, int(id.HostUID), int(id.HostGID))
		}
	}
}

func (c *Config) binds(id profile.Identity) ([]profile.Bind, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	first, err := InitProgram()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.Home, 0o700); err != nil {
		return nil, err
	}
	if err := os.Lchown(c.Home, int(id.HostUID), int(id.HostGID)); err != nil {
		return nil, err
	}
	binds := []profile.Bind{
		{Source: binary, Target: profile.Supervisor},
		{Source: first, Target: profile.Init},
		{Source: c.Home, Target: profile.Home, Writable: true},
		{Source: c.Workspace, Target: cmp.Or(c.Inside, c.Workspace), Writable: true},
	}
	for _, m := range c.Policy.Mounts {
		binds = append(binds, profile.Bind{Source: m.Source, Target: filepath.Clean(cmp.Or(m.Target, m.Source)), Writable: m.Writable})
	}
	for i, b := range binds {
		var st unix.Stat_t
		if err := unix.Stat(b.Source, &st); err != nil {
			return nil, spec.Errorf(spec.SandboxStartFailed, "cannot mount %s: %w", b.Source, err).
				WithHint("correct the policy's mounts; `realmctl init --toolchains` does so for a toolchain that has moved")
		}
		binds[i].Idmap = NeedsIdmap(id, &st, b.Writable) || (b.Source == binary || b.Source == first) && st.Uid == 0 && st.Mode&unix.S_IROTH == 0 && os.Geteuid() == 0
	}
	return binds, nil
}

// NeedsIdmap leaves unmapped a read-only mount that anyone may read, so that
// root-only files in it stay closed.
func NeedsIdmap(id profile.Identity, source *unix.Stat_t, writable bool) bool {
	return source.Uid == 0 && standsInForRoot(id) && (writable || source.Mode&unix.S_IROTH == 0)
}

// homePins keeps the folders that lead to a bind within the private home from
// being renamed with the bind below them.
func homePins(binds []profile.Bind) []spec.Mask {
	var pins []spec.Mask
	for _, b := range binds {
		for dir := filepath.Dir(b.Target); dir != profile.Home && spec.Within(dir, profile.Home); dir = filepath.Dir(dir) {
			pins = append(pins, spec.Mask{Path: dir, Kind: spec.MaskPin})
		}
	}
	slices.Reverse(pins)
	return pins
}
