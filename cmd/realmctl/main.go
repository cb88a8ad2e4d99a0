// Command realmctl runs commands and file operations in a workspace's sandbox.
package main

import (
	"os"

	"realm/cmd/realmctl/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
