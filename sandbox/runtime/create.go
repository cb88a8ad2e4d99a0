package runtime

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"

	"realm/sandbox"
	"realm/sandbox/egress"
	"realm/sandbox/internal/hosted"
	"realm/sandbox/internal/limits"
	"realm/spec"
	"realm/spec/profile"
)

// creation is one container on its way from a bundle to the created state.
type creation struct {
	*invocation
	launch
	id, dir string
	options specconv.CreateOpts

	bundle *specs.Spec
	places spec.Reserved
	file   *spec.PolicyFile
	// grants are the user's bind mounts. attached is the one whose folder gets a session, or nil.
	grants     []*grant
	attached   *grant
	limits     spec.Limits
	networkEnv map[string]string
	// network is the namespace of the pod that the container joins, if it does.
	network *os.File
}

func create(in *invocation, flags *flag.FlagSet) func([]string) error {
	c := &creation{invocation: in}
	bundle := flags.String("bundle", ".", "")
	flags.StringVar(bundle, "b", ".", "")
	flags.BoolVar(&c.options.NoPivotRoot, "no-pivot", false, "")
	flags.BoolVar(&c.options.NoNewKeyring, "no-new-keyring", false, "")
	c.declare(flags)
	return func(args []string) error {
		if len(args) != 1 {
			return errors.New("name one container, after the flags")
		}
		c.id, c.dir = args[0], filepath.Join(in.root, args[0])
		// Resolve the paths in flags before the Chdir below, since they are relative to where
		// the runtime was started.
		var err error
		if c.places, err = in.host.Places(in.policy, in.stateDir); err != nil {
			return err
		}
		if err := c.prepare(); err != nil {
			return err
		}
		// specconv takes the current folder for the bundle's.
		if err := os.Chdir(*bundle); err != nil {
			return err
		}
		if err := c.admit(); err != nil {
			return err
		}
		return c.build()
	}
}

// admit reads the bundle and the policy, and refuses before anything is made.
func (c *creation) admit() (err error) {
	c.bundle = &specs.Spec{}
	if err := readJSON("config.json", c.bundle); err != nil {
		return err
	}
	if err := refuseBuild(); err != nil {
		return err
	}
	if err := profile.CheckBundle(c.bundle, isHostNamespace); err != nil {
		return err
	}
	if c.file, err = spec.LoadPolicy(c.places.Policy); err != nil {
		return err
	}
	if err := c.admitMounts(); err != nil {
		return err
	}
	c.limits = c.file.Base.Limits
	if c.attached != nil {
		c.limits = c.attached.policy.Limits
		c.networkEnv = sandbox.NetworkEnvironment(egress.GrantsOf(&c.attached.policy))
		c.bundle.Process.Env = withProxy(c.bundle.Process.Env, c.networkEnv)
	} else if len(c.grants) > 0 {
		c.limits = c.grants[0].policy.Limits
	}
	return c.findPod()
}

// buildBundle matches the folder that Buildah makes for each RUN step.
const buildBundle = "buildah[0-9]*"

func refuseBuild() error {
	dir, err := os.Getwd()
	if isBuild, _ := filepath.Match(buildBundle, filepath.Base(dir)); !isBuild {
		return err
	}
	return profile.Refusal("a build's RUN step", "it would have a read-only root, no capabilities and no network").
		WithHint("build with `podman --runtime runc build` or `--runtime crun`; the image then runs on Realm")
}

func isHostNamespace(ns specs.LinuxNamespace) bool {
	name := map[specs.LinuxNamespaceType]string{specs.PIDNamespace: "pid", specs.IPCNamespace: "ipc", specs.NetworkNamespace: "net"}[ns.Type]
	return sameFile(ns.Path, "/proc/self/ns/"+name)
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// build leaves nothing behind if it fails.
func (c *creation) build() (err error) {
	own, err := c.ownBinds()
	if err != nil {
		return err
	}
	hardening := profile.Hardening{Limits: c.limits, Cgroup: limits.ForEngine(c.limits, c.systemd), Own: own, NoPivot: c.options.NoPivotRoot}
	if c.network != nil {
		hardening.Network = c.network.Name()
	}
	config, err := c.configure(hardening)
	if err != nil {
		return err
	}
	container, err := libcontainer.Create(c.root, c.id, config)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.destroy(container))
		}
	}()
	if err := c.furnish(own); err != nil {
		return err
	}
	record := &hosted.Record{Process: c.bundle.Process, Limits: hardening.Cgroup, Resources: c.bundle.Linux.Resources, Expect: profile.Expectation(c.bundle)}
	if c.attached != nil {
		record.Workspace, record.NetworkEnv = c.attached.target, c.networkEnv
	}
	if err := record.Save(c.dir); err != nil {
		return err
	}
	process, err := c.process(c.bundle.Process)
	if err != nil {
		return err
	}
	process.Init = true
	if err := container.Start(process); err != nil {
		return err
	}
	pid, err := process.Pid()
	if err != nil {
		return err
	}
	if err := c.guard(container, pid, record.Expect); err != nil {
		return err
	}
	return c.writePid(pid)
}

// configure hardens the bundle, and turns it into libcontainer's config.
func (c *creation) configure(hardening profile.Hardening) (*configs.Config, error) {
	given := slices.Clone(c.bundle.Mounts)
	if err := profile.Harden(c.bundle, hardening); err != nil {
		return nil, err
	}
	if err := fitToRoot(c.bundle, given); err != nil {
		return nil, err
	}
	c.options.Spec, c.options.CgroupName, c.options.UseSystemdCgroup = c.bundle, c.id, c.systemd
	c.options.RootlessEUID, c.options.RootlessCgroups = os.Geteuid() != 0, limits.Rootless()
	config, err := specconv.CreateLibcontainerConfig(&c.options)
	if err != nil {
		return nil, err
	}
	if err := limits.FitQuota(config.Cgroups); err != nil {
		return nil, err
	}
	// These go in the container's config, not on its first process, so that they also apply to
	// each later exec.
	config.AppArmorProfile = c.bundle.Process.ApparmorProfile
	config.Rlimits, err = rlimits(c.bundle.Process.Rlimits)
	return config, err
}

// guard applies the masks, verifies the container and attaches its session, if it has one. The
// container's first process is still waiting for `start`.
func (c *creation) guard(container *libcontainer.Container, pid int, want profile.Expect) error {
	// The path of a pod's namespace holds a pid, which may have been reused.
	if c.network != nil && !isNetworkOf(c.network, pid) {
		return errors.New("the container whose network this one was to share has ended")
	}
	var masks []spec.Mask
	for _, g := range c.grants {
		// The source was mounted by path, which may have been swapped since the policy judged
		// it. The masks would not show that, since one whose path is missing is skipped.
		if mounted, err := os.Stat(fmt.Sprintf("/proc/%d/root%s", pid, g.target)); err != nil || !os.SameFile(mounted, g.judged) {
			return fmt.Errorf("what is mounted at %q is not the %q that the policy granted", g.target, g.source)
		}
		masks = append(masks, g.masks...)
	}
	if err := hosted.Confirm(container, masks, want, c.limits); err != nil || c.attached == nil {
		return err
	}
	return c.host.Attach(c.places, c.attached.source, c.root, c.id)
}

// ownBinds returns what masks and a session need inside. A container with
// neither gets nothing of Realm's.
func (c *creation) ownBinds() ([]profile.Bind, error) {
	var binds []profile.Bind
	for _, g := range c.grants {
		if len(g.masks) > 0 || g == c.attached {
			binds = append(binds, profile.Bind{Source: g.source, Target: profile.Shadow + g.target})
		}
	}
	if len(binds) == 0 {
		return nil, nil
	}
	binds = append(binds, profile.Bind{Source: hosted.OwnFolder(c.dir), Target: spec.OwnDir})
	if c.attached == nil {
		return binds, nil
	}
	// Realm's resolv.conf covers the engine's, which names servers that cannot be reached.
	binds = append(binds, profile.Bind{Source: filepath.Join(hosted.OwnFolder(c.dir), filepath.Base(egress.ResolvConfPath)), Target: egress.ResolvConfPath})
	binary, err := os.Executable()
	return append(binds, profile.Bind{Source: binary, Target: profile.Supervisor}), err
}

// furnish makes the folder that is bound read-only at spec.OwnDir.
func (c *creation) furnish(binds []profile.Bind) error {
	if len(binds) == 0 {
		return nil
	}
	own := hosted.OwnFolder(c.dir)
	at := func(inside string) string { return filepath.Join(own, filepath.Base(inside)) }
	return errors.Join(
		os.Mkdir(own, 0o755), os.Chmod(own, 0o755), os.Mkdir(at(profile.MaskDir), 0), os.Mkdir(at(profile.Shadow), 0),
		os.WriteFile(at(profile.MaskFile), nil, 0), os.WriteFile(at(profile.Supervisor), nil, 0),
		os.WriteFile(at(egress.ResolvConfPath), []byte(egress.ResolvConf()), 0o644), os.Chmod(at(egress.ResolvConfPath), 0o644),
	)
}
