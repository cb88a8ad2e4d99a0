// Command realm-shim owns one workspace's session, started by realmctl, and is
// an OCI runtime for Podman and containerd.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"realm/sandbox"
	"realm/sandbox/doctor"
	"realm/sandbox/runtime"
	"realm/shim"
	"realm/spec"
	"realm/spec/profile"
)

func main() {
	if filepath.Base(os.Args[0]) == filepath.Base(profile.Control) {
		os.Exit(shim.Inside(os.Args[1:]))
	}
	if err := run(append(os.Args[1:], "")[0], os.Args[min(2, len(os.Args)):]); err != nil {
		fmt.Fprintln(os.Stderr, "realm-shim:", err)
		os.Exit(1)
	}
}

func run(verb string, args []string) error {
	switch stage := sandbox.Stage(verb); {
	case stage != nil:
		return stage()
	case verb == "serve" && len(args) == 2:
		return shim.Serve(args[0], args[1], "", nil)
	case verb == "serve" && len(args) == 3:
		return shim.Serve(args[0], args[1], args[2], nil)
	case verb == "serve" && len(args) == 4:
		container, err := sandbox.OpenHosted(args[2], args[3])
		if err != nil {
			return err
		}
		return shim.Serve(args[0], args[1], "", container)
	case verb == "reap" && len(args) == 1:
		shim.Reap(args[0])
	case verb == "committed" && len(args) == 2:
		return shim.CheckCommitted(args[0], args[1], os.Stdout)
	case shim.SignsForGit(verb):
		os.Exit(shim.SignForGit(os.Args[1:]))
	case verb == "watches" && len(args) == 2:
		return shim.CheckWatches(args[0], args[1], os.Stdout)
	case verb == "doctor":
		return doctor.Run(os.Stdout)
	case verb == "--version":
		fmt.Println("realm-shim", spec.Version())
	default:
		os.Exit(runtime.Main(os.Args[1:], shim.RuntimeHost{}))
	}
	return nil
}
