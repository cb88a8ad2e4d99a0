// Command realm-init makes a session's container for realm-shim, and is its
// first process. libcontainer starts the program that calls it again, so
// this one holds nothing else. It is not for people to run.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	"fmt"
	"os"

	"realm/sandbox/boot"
	"realm/spec"
)

func main() {
	verb := append(os.Args[1:], "")[0]
	stage := boot.Stage(verb)
	switch {
	case verb == "--version":
		fmt.Println("realm-init", spec.Version())
	case stage == nil:
		fmt.Fprintln(os.Stderr, "realm-init: realm-shim starts this program; see `realmctl --help`")
		os.Exit(2)
	default:
		if err := stage(); err != nil {
			fmt.Fprintln(os.Stderr, "realm-init:", err)
			os.Exit(1)
		}
	}
}
