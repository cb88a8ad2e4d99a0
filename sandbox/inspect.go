package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"os"

	"realm/sandbox/internal/inspect"
)

// Sockets returns the kernel's list of the unix sockets made inside, or
// nothing if the container has ended.
func (s *Sandbox) Sockets() []byte {
	list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/unix", s.pid))
	return list
}

// Running is a child of the supervisor: a command, or what one left behind.
type Running = inspect.Running

// Running lists the supervisor's children.
func (s *Sandbox) Running() []Running { return inspect.Children(s.pid) }

// Caller returns the untrusted command lines of the process inside that
// connected from one address to another, and of its parents.
func (s *Sandbox) Caller(from net.Addr, to netip.AddrPort) (unsafeLines []string) {
	return inspect.Caller(s.pid, from, to)
}

// CallAt returns the call of the process that Caller would describe, or 0.
func (s *Sandbox) CallAt(from net.Addr, to netip.AddrPort) uint64 {
	return inspect.CallAt(s.pid, from, to)
}

// CallOfPeer returns the call of the process that connected to a socket from ListenUnix, or 0.
func CallOfPeer(conn net.Conn) uint64 { return inspect.CallOfPeer(conn) }
