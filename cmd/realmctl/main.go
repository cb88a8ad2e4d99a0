// Command realmctl runs commands and file operations in a workspace's sandbox.
//
// It lives for milliseconds, so it does not size itself to its cgroup.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	"os"

	"realm/cmd/realmctl/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
