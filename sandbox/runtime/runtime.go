// Package runtime is the command line by which Podman and containerd use realm-shim as their OCI
// runtime. It trusts the engine, which could as well choose another runtime. It does not trust
// the image, or rely on the engine's user to pass any hardening flag. It overrides bundles on
// purpose, and so claims no conformance.
package runtime

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/sirupsen/logrus"

	"realm/sandbox/internal/limits"
	"realm/spec"
)

// Host is what the runtime needs of the parts of Realm that it may not import.
type Host interface {
	// Places fills in the defaults of the policy file and the state folder.
	Places(policy, stateDir string) (spec.Reserved, error)
	// Masks returns the masks that a workspace, or one of the policy's mounts, needs at this moment.
	Masks(policy *spec.Policy, tree spec.Mount, isWorkspace bool) ([]spec.Mask, error)
	// Attach starts a workspace's session on a created container.
	Attach(places spec.Reserved, workspace, root, id string) error
}

// invocation holds the flags that come before the verb.
type invocation struct {
	host Host
	root string
	// log and logFormat say where an engine looks for the cause of a failure.
	log, logFormat   string
	systemd          bool
	policy, stateDir string
}

// A verb declares its flags, and returns what to do with its arguments.
type verb func(*invocation, *flag.FlagSet) func(args []string) error

var verbs = map[string]verb{
	"create": create, "start": start, "exec": execute, "update": update,
	"kill": kill, "delete": remove, "pause": pause, "resume": resume,
	"state": state, "ps": ps, "list": list, "features": listFeatures,
}

const usage = "this program is started by realmctl or by a container engine; see `realmctl --help`"

// exitStatus ends the runtime with a command's status, and no message.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Main runs one verb and returns the exit status.
func Main(args []string, host Host) int {
	// Silence libcontainer's log: without a terminal, this process's stderr is also the container's.
	logrus.SetOutput(io.Discard)
	in := &invocation{host: host}
	err := in.run(args)
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	in.report(err)
	return 1
}

func newFlags(name string) *flag.FlagSet {
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

func (in *invocation) run(args []string) error {
	global := newFlags("realm-shim")
	global.StringVar(&in.root, "root", "", "")
	global.StringVar(&in.log, "log", "", "")
	global.StringVar(&in.logFormat, "log-format", "text", "")
	global.BoolVar(&in.systemd, "systemd-cgroup", false, "")
	global.StringVar(&in.policy, "policy", "", "")
	global.StringVar(&in.stateDir, "state-dir", "", "")
	manager := global.String("cgroup-manager", "", "")
	// Engines pass these two, and both are ignored. The runtime finds out for itself whether it is rootless.
	global.Bool("debug", false, "")
	global.String("rootless", "", "")
	if err := global.Parse(args); errors.Is(err, flag.ErrHelp) || err == nil && global.NArg() == 0 {
		return errors.New(usage)
	} else if err != nil {
		return err
	}
	in.systemd = in.systemd || *manager == "systemd"
	var err error
	if in.root, err = filepath.Abs(cmp.Or(in.root, defaultRoot())); err != nil {
		return err
	}

	name := global.Arg(0)
	if name == "checkpoint" || name == "restore" {
		return errors.New("checkpoint and restore are not supported: a restored container would not be verified")
	} else if verbs[name] == nil {
		return fmt.Errorf("unknown command %q: %s", name, usage)
	}
	flags := newFlags(name)
	do := verbs[name](in, flags)
	if err := flags.Parse(global.Args()[1:]); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return do(flags.Args())
}

// defaultRoot may depend only on XDG_RUNTIME_DIR: Podman gives most verbs no
// other variable, and no --root.
func defaultRoot() string {
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) && limits.Rootless() {
		return filepath.Join(dir, "realm-runtime")
	}
	return "/run/realm-runtime"
}

// report writes exactly one line to the log, which Podman parses whole.
func (in *invocation) report(err error) {
	message := err.Error()
	if e, ok := errors.AsType[*spec.Error](err); ok && e.Hint != "" {
		message += " (hint: " + e.Hint + ")"
	}
	fmt.Fprintln(os.Stderr, "realm-shim:", message)
	if in.log == "" {
		return
	}
	log, err := os.OpenFile(in.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return
	}
	defer log.Close()
	now := time.Now().Format(time.RFC3339)
	if in.logFormat == "json" {
		_ = json.NewEncoder(log).Encode(map[string]string{"level": "error", "time": now, "msg": message})
	} else {
		fmt.Fprintf(log, "time=%q level=error msg=%q\n", now, message)
	}
}

// onContainer returns the body of a verb whose first argument names a container. more is how
// many further arguments the verb allows.
func (in *invocation) onContainer(more int, do func(c *libcontainer.Container, rest []string) error) func([]string) error {
	return func(args []string) error {
		if len(args) == 0 || len(args)-1 > more {
			return errors.New("name one container, after the flags")
		}
		c, err := libcontainer.Load(in.root, args[0])
		if err != nil {
			return err
		}
		return do(c, args[1:])
	}
}

// readJSON decodes a file that an engine wrote; "-" is stdin.
func readJSON(path string, v any) error {
	f := os.Stdin
	if path != "-" {
		var err error
		if f, err = os.Open(path); err != nil {
			return err
		}
		defer f.Close()
	}
	const limit = 16 << 20
	if err := json.NewDecoder(io.LimitReader(f, limit)).Decode(v); err != nil {
		return fmt.Errorf("%s is not valid JSON of at most 16 MiB: %w", path, err)
	}
	return nil
}

// replaceFile writes by a rename, so that no reader sees half of the content.
func replaceFile(path string, content []byte) error {
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path))
	if err := os.WriteFile(temporary, content, 0o644); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
