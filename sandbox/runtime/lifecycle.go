package runtime

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"realm/sandbox/internal/hosted"
	"realm/sandbox/internal/limits"
	"realm/spec/profile"
)

// endLimit bounds the wait for a killed container, and for its session's teardown.
const endLimit = 10 * time.Second

func start(in *invocation, _ *flag.FlagSet) func([]string) error {
	return in.onContainer(0, func(c *libcontainer.Container, _ []string) error {
		now, err := c.OCIState()
		if err != nil {
			return err
		} else if now.Status != specs.StateCreated {
			return fmt.Errorf("cannot start a container that is %s", now.Status)
		}
		if err := unplug(now.Pid); err != nil {
			return fmt.Errorf("remove the container's network interfaces (try --network=none): %w", err)
		}
		return c.Exec()
	})
}

func pause(in *invocation, _ *flag.FlagSet) func([]string) error {
	return in.onContainer(0, func(c *libcontainer.Container, _ []string) error { return c.Pause() })
}

func resume(in *invocation, _ *flag.FlagSet) func([]string) error {
	return in.onContainer(0, func(c *libcontainer.Container, _ []string) error { return c.Resume() })
}

func kill(in *invocation, flags *flag.FlagSet) func([]string) error {
	all := flags.Bool("all", false, "")
	flags.BoolVar(all, "a", false, "")
	return in.onContainer(1, func(c *libcontainer.Container, rest []string) error {
		signal, err := parseSignal(append(rest, "TERM")[0])
		if err != nil {
			return err
		}
		if !*all {
			return c.Signal(signal)
		}
		// Signal each process, with two exceptions that go to the first process alone: SIGKILL,
		// which then ends the whole pid namespace, and a container with no cgroup, whose
		// processes cannot be listed.
		if pids, _ := c.Processes(); signal != unix.SIGKILL && len(pids) > 0 {
			for _, pid := range pids {
				_ = unix.Kill(pid, signal)
			}
			return nil
		}
		if err := c.Signal(signal); !errors.Is(err, libcontainer.ErrNotRunning) {
			return err
		}
		return nil
	})
}

func parseSignal(text string) (unix.Signal, error) {
	if n, err := strconv.Atoi(text); err == nil && n >= 0 && n <= 64 {
		return unix.Signal(n), nil
	}
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, fmt.Errorf("unknown signal %q", text)
}

// remove is the verb delete.
func remove(in *invocation, flags *flag.FlagSet) func([]string) error {
	force := flags.Bool("force", false, "")
	flags.BoolVar(force, "f", false, "")
	do := in.onContainer(0, func(c *libcontainer.Container, _ []string) error {
		if status, err := c.Status(); err != nil {
			return err
		} else if !*force && status != libcontainer.Stopped && status != libcontainer.Created {
			return fmt.Errorf("cannot delete a container that is %s; stop it, or pass --force", status)
		}
		return in.destroy(c)
	})
	return func(args []string) error {
		err := do(args)
		if *force && errors.Is(err, libcontainer.ErrNotExist) {
			// A create that was killed leaves a folder with no state. Load has
			// checked that the name is a plain one.
			return os.RemoveAll(filepath.Join(in.root, args[0]))
		}
		return err
	}
}

// destroy also waits for an attached session to end, so that a restart finds
// its workspace free.
func (in *invocation) destroy(c *libcontainer.Container) error {
	if first, err := hosted.OpenInit(c); err == nil {
		defer first.Close()
		if err := c.Signal(unix.SIGKILL); err != nil && !errors.Is(err, libcontainer.ErrNotRunning) && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
		if !first.EndsWithin(endLimit) {
			return errors.New("the container's first process outlasts SIGKILL; delete it again later")
		}
	} else if !errors.Is(err, libcontainer.ErrNotRunning) {
		return err
	}
	hosted.AwaitSession(filepath.Join(in.root, c.ID()), endLimit)
	return c.Destroy()
}

// update lowers what is above the policy rather than refusing it, because
// Podman repeats its own defaults, which may be higher, with every change.
func update(in *invocation, flags *flag.FlagSet) func([]string) error {
	file := flags.String("resources", "", "")
	flags.StringVar(file, "r", "", "")
	return in.onContainer(0, func(c *libcontainer.Container, _ []string) error {
		if *file == "" {
			return errors.New("update needs --resources FILE, or - for stdin")
		}
		dir := filepath.Join(in.root, c.ID())
		record, err := hosted.LoadRecord(dir)
		if err != nil {
			return err
		}
		// Decoding over the old values keeps those that are not named.
		if err := readJSON(*file, record.Resources); err != nil {
			return err
		}
		record.Resources = profile.Clamp(record.Resources, record.Limits)
		wanted, err := specconv.CreateCgroupConfig(&specconv.CreateOpts{Spec: &specs.Spec{Linux: &specs.Linux{Resources: record.Resources}}}, nil)
		if err != nil {
			return err
		}
		config := c.Config()
		cgroup := *config.Cgroups
		wanted.Devices, wanted.SkipDevices = cgroup.Devices, true
		cgroup.Resources, config.Cgroups = wanted.Resources, &cgroup
		if err := limits.FitQuota(&cgroup); err != nil {
			return err
		}
		if err := c.Set(config); err != nil {
			return err
		}
		return record.Save(dir)
	})
}
