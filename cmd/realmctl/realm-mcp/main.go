// Realm-mcp is the server behind `realmctl mcp`. It is a program of its own
// because merely linking the MCP SDK would slow the start of every realmctl.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"

	"realm/cmd/realmctl/internal/agent"
	"realm/cmd/realmctl/internal/mcp"
	"realm/shim/client"
)

func main() {
	options := client.Options{Surface: "mcp"}
	flag.StringVar(&options.Workspace, "workspace", "", "the workspace `folder`")
	flag.StringVar(&options.Policy, "policy", "", "the policy `file`")
	flag.StringVar(&options.StateDir, "state-dir", "", "the state `folder`")
	flag.Parse()
	// The SDK allocates 32 KiB for each value that it decodes, so with a heap
	// this small the default would collect every few calls.
	debug.SetGCPercent(400)

	// A signal needs no handler: the shim takes a closed connection as a detach.
	session := agent.NewSession(options)
	err := mcp.Serve(context.Background(), session, os.Stdin, os.Stdout)
	if err = errors.Join(err, session.Close()); err != nil {
		fmt.Fprintln(os.Stderr, "realm-mcp:", err)
		os.Exit(1)
	}
}
