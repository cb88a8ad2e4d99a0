// Command realm-shim owns one workspace's session. realmctl starts it.
package main

import (
	"errors"
	"fmt"
	"os"

	"realm/sandbox"
	"realm/shim"
	"realm/spec"
)

func main() {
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
		return shim.Serve(args[0], args[1])
	case verb == "reap" && len(args) == 1:
		shim.Reap(args[0])
	case verb == "doctor":
		return sandbox.Doctor(os.Stdout)
	case verb == "--version":
		fmt.Println("realm-shim", spec.Version())
	default:
		return errors.New("this program is started by realmctl; see `realmctl --help`")
	}
	return nil
}
