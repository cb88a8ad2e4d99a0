// Command realmctl runs commands and file operations in a workspace's sandbox.
//
// It lives for milliseconds, so it does not size itself to its cgroup.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	"io"
	"os"

	"github.com/sirupsen/logrus"

	"realm/cmd/realmctl/internal/cli"
)

func main() {
	// ttrpc logs a reply that comes after its call was given up, and stderr is the command's.
	logrus.SetOutput(io.Discard)
	os.Exit(cli.Main(os.Args[1:]))
}
