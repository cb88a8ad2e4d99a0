package sandbox

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/skeleton"
	"realm/spec"
	"realm/spec/change"
	"realm/spec/profile"
)

// Config describes a session's container.
type Config struct {
	// ID names the container and its cgroup, so it must be unique on the host.
	ID string
	// Dir is a folder, not yet made, for the container's state. See Reap.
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
	// EtcCache is a host folder for the copy of /etc's public files.
	EtcCache string
	// Hosted, if set, is an engine's container to use instead of making one.
	Hosted *Hosted
	// Arbiter rules on the changes that reach the write gate.
	Arbiter change.Arbiter
}

// layout is a Config worked out against this host.
type layout struct {
	input profile.Input
	nodes []skeleton.Node
	env   []string
	// masks are applied before any command runs.
	masks []spec.Mask
}

func (c *Config) layout() (*layout, error) {
	id := identify(&c.Pin)
	userName, groupName := names(id)
	root := &system{rootfs: c.Policy.Rootfs}
	root.furnish(id, userName, groupName, c.Files)
	own, err := c.binds(id)
	if err != nil {
		return nil, err
	}
	// A workspace under /var/tmp must be at that path, not behind the link to /tmp.
	root.nodes = slices.DeleteFunc(root.nodes, func(n skeleton.Node) bool {
		return spec.Within(n.Path, "/var") && slices.ContainsFunc(own, func(b profile.Bind) bool { return spec.Within(b.Target, n.Path) })
	})
	if root.rootfs == "" {
		err = root.adoptHost()
		root.adoptPackaged(c.EtcCache, own)
		root.adoptLinks(c.Links, own)
	} else {
		err = root.borrow(own)
	}
	if err != nil {
		return nil, err
	}
	env := c.environment(id, userName)
	l := &layout{nodes: root.nodes, masks: append(root.masks, homePins(own)...), input: profile.Input{
		Identity:     id,
		Root:         skeleton.Staging,
		Binds:        append(root.binds, own...),
		ScratchBytes: c.Policy.Limits.MemoryBytes,
		// The supervisor needs only this; LD_PRELOAD or GOGC are not meant for it.
		Env:   []string{"PATH=" + env["PATH"], "HOME=" + profile.Home, "GOMAXPROCS=1"},
		Umask: c.Umask,
		// A shared checkout's folders are setgid, and chmod repeats the bit.
		AllowSetgid: c.Pin.Mode&unix.S_ISGID != 0 && !standsInForRoot(id),
	}}
	l.env = listOf(env)
	return l, nil
}

func (c *Config) binds(id profile.Identity) ([]profile.Bind, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.Home, 0o700); err != nil {
		return nil, err
	}
	if err := os.Lchown(c.Home, int(id.HostUID), int(id.HostGID)); err != nil {
		return nil, err
	}
	for _, name := range c.HomeFolders {
		// Neither call follows a link that a command has put there.
		if path := filepath.Join(c.Home, name); os.Mkdir(path, 0o700) == nil {
			_ = os.Lchown(path, int(id.HostUID), int(id.HostGID))
		}
	}
	binds := []profile.Bind{
		{Source: binary, Target: profile.Supervisor},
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
		binds[i].Idmap = needsIdmap(id, &st, b.Writable) || b.Source == binary && st.Uid == 0 && st.Mode&unix.S_IROTH == 0 && os.Geteuid() == 0
	}
	return binds, nil
}

// needsIdmap leaves unmapped a read-only mount that anyone may read, so that
// root-only files in it stay closed.
func needsIdmap(id profile.Identity, source *unix.Stat_t, writable bool) bool {
	return source.Uid == 0 && standsInForRoot(id) && (writable || source.Mode&unix.S_IROTH == 0)
}

// searchPath keeps the starter's order for folders under /usr, so that the
// same compiler is found inside and out.
func searchPath(starter string) string {
	var dirs []string
	standardPath := spec.StandardPath()
	for _, dir := range append(filepath.SplitList(starter), standardPath...) {
		dir = filepath.Clean(dir)
		if (spec.Within(dir, "/usr") || slices.Contains(standardPath, dir)) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

func (c *Config) environment(id profile.Identity, userName string) map[string]string {
	env := map[string]string{
		"PATH":    searchPath(c.StarterPath),
		"HOME":    profile.Home,
		"USER":    userName,
		"LOGNAME": userName,
		"REALM":   "1",
	}
	if id.UID == 0 {
		// As root, tar would try to give files to users that are not mapped.
		env["TAR_OPTIONS"] = "--no-same-owner"
	}
	maps.Copy(env, c.Env)
	maps.Copy(env, c.Policy.Env)
	env["PATH"] += ":" + filepath.Dir(profile.Control)
	return env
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
