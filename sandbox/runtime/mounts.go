package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"realm/spec"
	"realm/spec/profile"
)

// workspaceAnnotation names the bound folder that gets a session. No annotation
// names a policy or adds a mount: Podman 4 copies an image's into the bundle.
const workspaceAnnotation = "realm.workspace"

// grant is a user's bind mount that the policy allows.
type grant struct {
	// source is on the host and target inside. Both are free of links.
	source, target string
	judged         fs.FileInfo
	readOnly       bool
	policy         spec.Policy
	// masks have their paths as the container sees them.
	masks []spec.Mask
}

// admitMounts judges each bind mount, and pins down the paths of every mount
// so that what is judged is what is mounted.
func (c *creation) admitMounts() error {
	bundleDir, err := os.Getwd()
	if err != nil {
		return err
	}
	hostPath := func(path string) string {
		if !filepath.IsAbs(path) {
			path = filepath.Join(bundleDir, path)
		}
		return spec.Resolve(path)
	}
	rootfs := hostPath(c.bundle.Root.Path)
	c.bundle.Root.Path = rootfs
	if rootfs == "/" || c.places.Home != "" && spec.Within(spec.Resolve(c.places.Home), rootfs) {
		return profile.Refusal("--rootfs", "%q would show the host's own files", rootfs)
	}
	e, err := findEngine(spec.Resolve(bundleDir), c.id, c.bundle.Annotations)
	if err != nil {
		return err
	}
	for i := range c.bundle.Mounts {
		m := &c.bundle.Mounts[i]
		if m.Destination, err = resolveInRoot(rootfs, m.Destination); err != nil {
			return err
		} else if !profile.IsBind(*m) {
			continue
		}
		if m.Source == "/sys" && m.Destination == "/sys" {
			// Rootless engines bind the host's /sys when they expect the container not to own
			// its network namespace, which mounting sysfs requires. Give it a sysfs of its own instead.
			*m = specs.Mount{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"noexec"}}
			continue
		}
		if m.Source == "/sys/fs/cgroup" && m.Destination == m.Source {
			*m = specs.Mount{Destination: m.Source, Type: "cgroup", Source: "cgroup", Options: []string{"noexec"}}
			continue
		}
		m.Source = hostPath(m.Source)
		if err := c.admitBind(m, e); err != nil {
			return err
		}
	}
	return c.findAttached()
}

func (c *creation) admitBind(m *specs.Mount, e *engine) error {
	info, err := os.Stat(m.Source)
	if err != nil {
		return fmt.Errorf("--volume %q: %w", m.Source, err)
	}
	owned, writable := e.owns(m.Source)
	if owned = owned || isInitProgram(m, info); !owned {
		m.Source = e.hostPath(m.Source)
	}
	flag := fmt.Sprintf("--volume %q", m.Source)
	if socket := engineSocketNear(m.Source); socket != "" {
		return refuseSocket(flag, socket)
	}
	switch mode := info.Mode(); {
	case mode&fs.ModeDevice != 0, spec.Within(m.Source, "/dev") && !spec.Within(m.Source, "/dev/shm"):
		return profile.Refusal("--device or "+flag, "it is or holds a host device")
	case !mode.IsDir() && !mode.IsRegular():
		return profile.Refusal(flag, "a socket or FIFO leads to a process on the host")
	case profile.KernelPath(m.Destination):
		return profile.Refusal(flag, "nothing may be bound at %q", m.Destination)
	}
	if !owned {
		g := &grant{source: m.Source, target: m.Destination, judged: info}
		if writable, err = c.admitGrant(flag, g); err != nil {
			return err
		}
		g.readOnly = !writable || profile.IsReadOnly(*m)
		c.grants = append(c.grants, g)
	} else if !writable && info.IsDir() {
		if err := c.prepareMountPoints(*m); err != nil {
			return err
		}
	}
	if !writable {
		m.Options = append(m.Options, "ro")
	}
	return nil
}

// prepareMountPoints makes the files on which Podman binds each --secret, in a
// folder of the engine's that will be read-only by then.
func (c *creation) prepareMountPoints(folder specs.Mount) error {
	for _, m := range c.bundle.Mounts {
		if info, err := os.Stat(m.Source); err != nil || !info.Mode().IsRegular() || filepath.Dir(m.Destination) != folder.Destination {
			continue
		}
		point := filepath.Join(folder.Source, filepath.Base(m.Destination))
		if err := unix.Mknod(point, unix.S_IFREG|0o644, 0); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("make the mount point for %q: %w", m.Destination, err)
		}
	}
	return nil
}

// admitGrant allows a source that lies within one of the policy's workspaceRoots or mounts, and
// refuses any other.
func (c *creation) admitGrant(flag string, g *grant) (writable bool, err error) {
	workspace := c.workspaceOf(g)
	if policy := c.file.For(workspace); policy.Grants(workspace) {
		if g.policy, err = c.places.Admit(c.file, workspace); err != nil {
			cause := spec.Classify(err, spec.PolicyDenied)
			return false, profile.Refusal(flag, "%s", cause.Reason).WithHint("%s", cause.Hint)
		}
		return c.mask(flag, g, spec.Mount{Source: workspace, Writable: true}, true)
	}
	// Mounts that the policy grants to one workspace count only if the annotation names that workspace.
	g.policy = c.file.For(spec.Resolve(cmp.Or(c.annotated(), "/")))
	for _, granted := range g.policy.Mounts {
		if spec.Within(g.source, spec.Resolve(granted.Source)) {
			if err := c.places.CheckMount(g.source, os.DevNull); err != nil {
				return false, profile.Refusal(flag, "%s", spec.Classify(err, spec.PolicyDenied).Reason)
			}
			return c.mask(flag, g, spec.Mount{Source: spec.Resolve(granted.Source), Writable: granted.Writable}, false)
		}
	}
	return false, profile.Refusal(flag, "the policy does not grant it").
		WithHint("run `realmctl init` in that folder, or add it to mounts in %s", c.places.Policy)
}

// workspaceOf returns the folder whose rules apply to a source. Rules match paths such as
// .git/hooks and .aws/credentials, and would miss them if .git or .aws were taken as the top. So
// the folder is the enclosing checkout, or else the one above any name that starts with a dot.
func (c *creation) workspaceOf(g *grant) string {
	workspace := g.source
	if !g.judged.IsDir() {
		workspace = filepath.Dir(workspace)
	}
	for dir := workspace; dir != "/"; dir = filepath.Dir(dir) {
		if policy := c.file.For(dir); !policy.Grants(dir) {
			break
		}
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if above := c.file.For(filepath.Dir(dir)); strings.HasPrefix(filepath.Base(dir), ".") && above.Grants(filepath.Dir(dir)) {
			workspace = filepath.Dir(dir)
		}
	}
	return workspace
}

// mask gives g those of a tree's masks that fall within its source, and reports whether the
// source may be writable. It refuses a source that is a credential or holds an engine's socket.
func (c *creation) mask(flag string, g *grant, tree spec.Mount, isWorkspace bool) (writable bool, err error) {
	tree.Target = tree.Source
	masks, err := c.host.Masks(&g.policy, tree, isWorkspace)
	if err != nil {
		return false, fmt.Errorf("%s: %w", flag, err)
	}
	writable = tree.Writable
	for _, m := range masks {
		switch inMask := spec.Within(g.source, m.Path); {
		case inMask && m.Kind == spec.MaskHide:
			return false, profile.Refusal(flag, "it is a credential").WithHint("leave it out, or add it to credentialAllow")
		case inMask:
			writable = writable && m.Kind != spec.MaskReadOnly
		case spec.Within(m.Path, g.source) && isEngineSocket(m.Path):
			return false, refuseSocket(flag, m.Path)
		case spec.Within(m.Path, g.source):
			g.masks = append(g.masks, spec.Mask{Path: g.target + strings.TrimPrefix(m.Path, g.source), Kind: m.Kind})
		}
	}
	return writable, nil
}

func (c *creation) annotated() string { return c.bundle.Annotations[workspaceAnnotation] }

func (c *creation) findAttached() error {
	dir, named := c.bundle.Annotations[workspaceAnnotation]
	if !named {
		return nil
	}
	flag := fmt.Sprintf("--annotation %s=%q", workspaceAnnotation, dir)
	if !filepath.IsAbs(dir) {
		return profile.Refusal(flag, "it must be an absolute path on the host").WithHint(`pass "$PWD"`)
	}
	workspace := spec.Resolve(dir)
	policy, err := c.places.Admit(c.file, workspace)
	if err != nil {
		cause := spec.Classify(err, spec.PolicyDenied)
		return profile.Refusal(flag, "%s", cause.Reason).WithHint("%s", cause.Hint)
	}
	i := slices.IndexFunc(c.grants, func(g *grant) bool { return g.source == workspace && g.judged.IsDir() })
	if i < 0 {
		return profile.Refusal(flag, "that folder is not bound in the container").WithHint("add --volume %[1]s:%[1]s", workspace)
	}
	if c.attached = c.grants[i]; c.attached.readOnly {
		return profile.Refusal(flag, "that folder is bound read-only, and the session's file tools would still write to it").WithHint("leave out :ro, or the annotation")
	}
	c.attached.policy = policy
	for _, g := range c.grants {
		if g != c.attached && (spec.Within(g.source, workspace) || spec.Within(workspace, g.source)) {
			return profile.Refusal(fmt.Sprintf("--volume %q", g.source), "it would show the workspace a second time, past its guards")
		}
	}
	return nil
}
