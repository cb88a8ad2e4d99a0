package runtime

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"

	"realm/spec"
)

// description is the OCI state, with the two further keys that engines read.
type description struct {
	*specs.State
	// Pid hides the embedded one, which is left out when it is zero.
	Pid     int       `json:"pid"`
	Rootfs  string    `json:"rootfs"`
	Created time.Time `json:"created"`
}

func describe(c *libcontainer.Container) (description, error) {
	oci, err := c.OCIState()
	if err != nil {
		return description{}, err
	}
	own, err := c.State()
	if err != nil {
		return description{}, err
	}
	return description{State: oci, Pid: oci.Pid, Rootfs: own.Config.Rootfs, Created: own.Created}, nil
}

func printJSON(v any) error { return json.NewEncoder(os.Stdout).Encode(v) }

// formatFlag declares --format, and returns whether it asks for JSON.
func formatFlag(flags *flag.FlagSet) *bool {
	asJSON := new(bool)
	set := func(format string) error {
		if *asJSON = format == "json"; !*asJSON && format != "table" {
			return errors.New("it must be table or json")
		}
		return nil
	}
	flags.Func("format", "", set)
	flags.Func("f", "", set)
	return asJSON
}

func state(in *invocation, _ *flag.FlagSet) func([]string) error {
	return in.onContainer(0, func(c *libcontainer.Container, _ []string) error {
		d, err := describe(c)
		if err != nil {
			return err
		}
		return printJSON(d)
	})
}

func ps(in *invocation, flags *flag.FlagSet) func([]string) error {
	asJSON := formatFlag(flags)
	return in.onContainer(0, func(c *libcontainer.Container, _ []string) error {
		pids, err := c.Processes()
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(append([]int{}, pids...))
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "PID\tCOMMAND")
		for _, pid := range pids {
			argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			fmt.Fprintf(table, "%d\t%.200q\n", pid, strings.TrimSpace(strings.ReplaceAll(string(argv), "\x00", " ")))
		}
		return table.Flush()
	})
}

func list(in *invocation, flags *flag.FlagSet) func([]string) error {
	asJSON, quiet := formatFlag(flags), flags.Bool("quiet", false, "")
	flags.BoolVar(quiet, "q", false, "")
	return func([]string) error {
		entries, err := os.ReadDir(in.root)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		all := []description{}
		for _, entry := range entries {
			// A container that is being made or deleted has no state, and is left out.
			if c, err := libcontainer.Load(in.root, entry.Name()); err == nil {
				if d, err := describe(c); err == nil {
					all = append(all, d)
				}
			}
		}
		if *asJSON && !*quiet {
			return printJSON(all)
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		if !*quiet {
			fmt.Fprintln(table, "ID\tPID\tSTATUS\tBUNDLE")
		}
		for _, d := range all {
			if *quiet {
				fmt.Fprintln(table, d.ID)
			} else {
				fmt.Fprintf(table, "%s\t%d\t%s\t%q\n", d.ID, d.Pid, d.Status, d.Bundle)
			}
		}
		return table.Flush()
	}
}

// listFeatures says what a bundle may name, though hardening may override it.
func listFeatures(*invocation, *flag.FlagSet) func([]string) error {
	return func([]string) error {
		yes := new(true)
		return printJSON(features.Features{
			OCIVersionMin: "1.0.0", OCIVersionMax: specs.Version,
			Hooks: configs.KnownHookNames(), MountOptions: specconv.KnownMountOptions(),
			Linux: &features.Linux{
				Namespaces: specconv.KnownNamespaces(),
				Cgroup:     &features.Cgroup{V1: yes, V2: yes, Systemd: yes, SystemdUser: yes},
				Seccomp:    &features.Seccomp{Enabled: new(seccomp.Enabled), Actions: seccomp.KnownActions(), Operators: seccomp.KnownOperators()},
				Apparmor:   &features.Apparmor{Enabled: yes}, Selinux: &features.Selinux{Enabled: yes},
				MountExtensions: &features.MountExtensions{IDMap: &features.IDMap{Enabled: yes}},
			},
			Annotations: map[string]string{"realm.version": spec.Version(), "org.opencontainers.runc.checkpoint.enabled": "false"},
		})
	}
}
