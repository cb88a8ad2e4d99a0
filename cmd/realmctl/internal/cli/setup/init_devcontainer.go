package setup

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/term"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/devcontainer"
	"realm/cmd/realmctl/internal/policyfile"
	"realm/cmd/realmctl/internal/realmimage"
	"realm/cmd/realmctl/internal/text"
	"realm/internal/dirlock"
	"realm/internal/imagestore"
	"realm/internal/outside"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// devcontainerFlags are init's.
type devcontainerFlags struct {
	wanted, yes, dryRun bool
	config              string
}

// adoption is one run of `init --devcontainer`, and its report.
type adoption struct {
	*Grant
	Plan *devcontainer.Plan `json:"devcontainer"`
	// Applied says that the policy has the plan's image and variables.
	Applied bool   `json:"applied"`
	Engine  string `json:"engine,omitempty"`

	app       *base.App
	target    client.Target
	policy    spec.Policy
	workspace devcontainer.Workspace
	// sharedEnv is the policy's env for all workspaces.
	sharedEnv map[string]string
}

func initDevcontainer(ctx context.Context, a *base.App, target client.Target, flags devcontainerFlags, toolchains bool) error {
	d := &adoption{app: a, target: target}
	if err := d.load(flags.config); err != nil {
		return err
	}
	if !a.JSON {
		d.describePlan()
	}
	switch {
	case flags.dryRun:
		return a.Report(d, func() {})
	case flags.yes:
	case a.JSON || !term.IsTerminal(int(os.Stdin.Fd())):
		return spec.Errorf(spec.ConfirmationRequired, "the workspace cannot grant itself this, and there is no terminal to ask you on").WithHint("read it with --dry-run, then pass --yes")
	case !base.Ask("Take this?"):
		return spec.Errorf(spec.Cancelled, "nothing was changed").WithHint("`realmctl init` grants the workspace without its dev container")
	}
	if err := target.PrepareStateDir(); err != nil {
		return err
	}
	pin, err := d.fetchImage(ctx)
	if err != nil {
		return err
	}
	if d.Grant, err = GrantWorkspace(target, toolchains); err != nil {
		return err
	}
	if err := d.record(pin.Name); err != nil {
		return err
	}
	if d.Applied = true; !a.JSON {
		d.Describe()
		base.Say("saved the dev container for this workspace alone")
	}
	if err := d.setUp(ctx, pin); err != nil {
		return err
	}
	return a.Report(d, func() {})
}

func (d *adoption) load(config string) error {
	if d.target.Fork != "" {
		return spec.Errorf(spec.PolicyDenied, "a fork has the system of its workspace").WithHint("leave out --fork")
	}
	if err := checkGrantable(d.target); err != nil {
		return err
	}
	file, err := spec.LoadPolicy(d.target.Policy)
	if err != nil {
		return err
	}
	d.policy, d.sharedEnv = file.For(d.target.Workspace), file.Base.Env
	d.workspace = devcontainer.Workspace{Root: d.target.Workspace, ID: d.target.Key(), Rules: spec.NewRulesAt(&d.policy, d.target.Workspace, os.Getenv("HOME"))}
	if config != "" {
		if config, err = filepath.Abs(config); err != nil {
			return err
		}
	}
	if d.Plan, err = d.workspace.Load(config); err == nil && d.Plan.Build != nil {
		d.Engine, err = devcontainer.Engine(d.user())
	}
	return err
}

func (d *adoption) user() outside.Runner { return outside.For(d.target.Workspace, &d.policy) }

// fetchImage pulls or builds the plan's image, if it has one, and completes the plan's variables.
func (d *adoption) fetchImage(ctx context.Context) (pin imagestore.Pin, err error) {
	name := d.Plan.Image
	if d.Plan.Build != nil {
		// Another build or a prune could replace the archive, so hold the lock until it has been pulled.
		lock, err := dirlock.Take(devcontainer.BuildsIn(d.target.StateDir), func() { base.Warn("waiting for another build to end", "") })
		if err != nil {
			return pin, spec.Classify(err, spec.StateUnusable)
		}
		defer lock.Close()
		if name, err = d.build(ctx); err != nil {
			return pin, err
		}
	}
	if name == "" {
		// The workspace's own variables are left out, or each run would add to the last one's PATH.
		env := map[string]string{}
		if image, err := imagestore.In(d.target.StateDir).Open(d.policy.Image); err == nil {
			maps.Copy(env, image.Env)
			image.Close()
		}
		maps.Copy(env, d.sharedEnv)
		d.Plan.Resolve(env)
		return pin, nil
	}
	if pin, err = realmimage.Pull(ctx, d.user(), d.target.StateDir, name, d.Plan.Build == nil); err != nil {
		return pin, err
	}
	description, _ := imagestore.In(d.target.StateDir).Describe(pin.ID)
	d.Plan.Resolve(description.Env)
	return pin, nil
}

// build returns the name of the image. Its archive stays until a prune, so that it can be pulled again.
func (d *adoption) build(ctx context.Context) (string, error) {
	dir := filepath.Join(devcontainer.BuildsIn(d.target.StateDir), d.target.Key())
	output := text.NewLines(os.Stderr)
	defer output.Flush()
	b := devcontainer.Builder{Workspace: d.workspace, User: d.user(), Engine: d.Engine, Scratch: dir + "/build", Output: output}
	// Clear away the copy of the context that an interrupted build may have left.
	if err := errors.Join(os.RemoveAll(b.Scratch), os.MkdirAll(b.Scratch, 0o700)); err != nil {
		return "", spec.Classify(err, spec.StateUnusable)
	}
	defer os.RemoveAll(b.Scratch)
	leftOut, err := b.Build(ctx, d.Plan.Build, dir+"/image.tar")
	for _, path := range leftOut {
		base.Warn(path+" is a credential, and was kept from the build", "")
	}
	if err != nil {
		return "", spec.Classify(err, spec.IOFailed)
	}
	return "docker-archive:" + dir + "/image.tar", nil
}

// record writes to the workspace's own entry, so that no other workspace is affected.
func (d *adoption) record(image string) error {
	if image == "" && len(d.Plan.Env) == 0 {
		return nil
	}
	return policyfile.Edit(d.target.Policy, func(doc *policyfile.Object, file *spec.PolicyFile) error {
		return policyfile.Entry(doc, file, d.target.Workspace, func(entry *policyfile.Object) (err error) {
			if image != "" {
				if err = entry.Set("image", image); d.policy.Rootfs != "" {
					err = errors.Join(err, entry.Set("rootfs", ""))
				}
			}
			for _, name := range slices.Sorted(maps.Keys(d.Plan.Env)) {
				err = errors.Join(err, entry.Within("env", func(env *policyfile.Object) error { return env.Set(name, d.Plan.Env[name]) }))
			}
			return err
		})
	})
}

// renewSession keeps a live session that is on the image already, since the
// user may have allowed it the network that the set-up needs.
func (d *adoption) renewSession(ctx context.Context, pin imagestore.Pin) error {
	c, err := d.target.Connect()
	if spec.CodeOf(err) == spec.RealmUnbound {
		return nil
	} else if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	if status.State != tool.Error && (pin.Name == "" || status.Image != nil && *status.Image == spec.ImageStatus{Name: pin.Name, Digest: pin.Digest}) {
		return c.Call(ctx, base.UserRequest("reload", tool.ReloadParams{KeyEnv: base.KeyEnv()}), nil)
	}
	_, err = d.target.Down(ctx)
	return err
}

// setUp runs the plan's commands inside, and forwards its ports.
func (d *adoption) setUp(ctx context.Context, pin imagestore.Pin) error {
	if err := d.renewSession(ctx, pin); err != nil || len(d.Plan.Commands)+len(d.Plan.Ports) == 0 {
		return err
	}
	c, err := d.target.Open(ctx, client.Lingering)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.StartError(); err != nil {
		return err
	}
	// Forward the ports before the commands run, since the last command may be a server that never returns.
	for _, p := range d.Plan.Ports {
		if err := c.Call(ctx, base.UserRequest("forward", tool.ForwardParams{Port: p.Port, HostPort: p.HostPort}), nil); err != nil {
			e := spec.Classify(err, spec.Internal)
			base.Warn(e.Reason, e.Hint)
		}
	}
	for _, command := range d.Plan.Commands {
		if err := runSetUp(ctx, c, command); err != nil {
			return err
		}
	}
	return nil
}

func runSetUp(ctx context.Context, c *client.Client, command devcontainer.Command) error {
	base.Warn("running "+command.Key, "")
	output := text.NewLines(os.Stderr)
	process, err := c.Exec(ctx, client.Command{ExecParams: tool.ExecParams{Argv: command.Argv}, Stdout: output})
	if err != nil {
		return err
	}
	result, err := process.Wait()
	output.Flush()
	if base.ShowNotices(result.Notices); err == nil && result.ExitCode != 0 {
		return spec.Errorf(spec.IOFailed, "%s ended with status %d, and the commands after it were not run", command.Key, result.ExitCode).
			WithHint("the policy is saved; give it what it lacks, such as the registries with `realmctl allow --packages`, and repeat `realmctl init --devcontainer`")
	}
	return err
}
