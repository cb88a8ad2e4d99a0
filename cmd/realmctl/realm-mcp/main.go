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
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"realm/cmd/realmctl/internal/agent"
	"realm/cmd/realmctl/internal/mcp"
	_ "realm/cmd/realmctl/internal/narrow" // The server too only waits and copies.
	"realm/shim/client"
)

func main() {
	options := client.Options{Surface: "mcp"}
	flag.StringVar(&options.Workspace, "workspace", "", "the workspace `folder`")
	flag.StringVar(&options.Fork, "fork", "", "the workspace's fork of this `name`")
	flag.StringVar(&options.Policy, "policy", "", "the policy `file`")
	flag.StringVar(&options.StateDir, "state-dir", "", "the state `folder`")
	flag.Parse()
	// The SDK allocates 32 KiB for each value that it decodes, so with a heap
	// this small the default would collect every few calls.
	debug.SetGCPercent(400)

	// The answer to a read can be just over a pipe's usual size, and would wait for its reader.
	const pipeBytes = 128 << 10
	if size, err := unix.FcntlInt(1, unix.F_GETPIPE_SZ, 0); err == nil && size < pipeBytes {
		_, _ = unix.FcntlInt(1, unix.F_SETPIPE_SZ, pipeBytes)
	}
	// A signal needs no handler: the shim takes a closed connection as a detach.
	session := agent.NewSession(options)
	err := mcp.Serve(context.Background(), session, polled(os.Stdin), polled(os.Stdout))
	if err = errors.Join(err, session.Close()); err != nil {
		fmt.Fprintln(os.Stderr, "realm-mcp:", err)
		os.Exit(1)
	}
}

// polled hands a pipe or socket to Go's poller. A thread that blocks in read
// keeps the goroutine that it has just woken waiting, which costs a fifth of a
// short call. A terminal is left alone, since the user's shell shares its mode.
func polled(f *os.File) *os.File {
	info, err := f.Stat()
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return f
	}
	// One that has deadlines is with the poller already, which takes it only once.
	if f.SetDeadline(time.Time{}) == nil || syscall.SetNonblock(int(f.Fd()), true) != nil {
		return f
	}
	return os.NewFile(f.Fd(), f.Name())
}
