package inspect

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/gate"
)

const (
	maxCallers     = 4
	maxCallerBytes = 2048
)

// Caller returns the command line of the process inside that connected from
// one address to another, then those of its parents. A process chooses its own
// command line, so the text is untrusted. It is empty if the process has gone.
func Caller(supervisor int, from net.Addr, to netip.AddrPort) (unsafeLines []string) {
	// No command can mount, so this is the container's own /proc.
	proc := fmt.Sprintf("/proc/%d/root/proc", supervisor)
	for pid := holderOf(proc, socketOf(supervisor, from, to)); pid != "" && len(unsafeLines) < maxCallers; pid = parentOf(proc, pid) {
		argv := strings.TrimRight(string(readStart(proc+"/"+pid+"/cmdline", maxCallerBytes)), "\x00")
		if argv == "" || strings.Contains(argv, "\x00supervise") && parentOf(proc, pid) == "" {
			break
		}
		unsafeLines = append(unsafeLines, strings.ReplaceAll(argv, "\x00", " "))
	}
	return unsafeLines
}

// CallAt returns the call of the process that Caller would describe, or 0.
func CallAt(supervisor int, from net.Addr, to netip.AddrPort) uint64 {
	proc := fmt.Sprintf("/proc/%d/root/proc", supervisor)
	if pid := holderOf(proc, socketOf(supervisor, from, to)); pid != "" {
		return gate.CallOf(proc + "/" + pid)
	}
	return 0
}

// CallOfPeer returns the call of the process that connected to a unix socket of the shim's, or 0.
func CallOfPeer(conn net.Conn) (call uint64) {
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				call = gate.CallOf(fmt.Sprint("/proc/", peer.Pid))
			}
		})
	}
	return call
}

// socketOf returns a socket's name as a descriptor's link has it. One of the
// IPv6 family, as the JVM uses, spells an IPv4 address in its last word.
func socketOf(supervisor int, from net.Addr, to netip.AddrPort) string {
	source, err := netip.ParseAddrPort(from.String())
	if err != nil || !to.Addr().Is4() {
		return ""
	}
	near, far := fmt.Sprintf(":%04X", source.Port()), fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(to.Addr().AsSlice()), to.Port())
	if from.Network() == "udp" {
		// It need not be connected.
		far = ""
	}
	const local, remote, inode = 1, 2, 9
	for _, table := range []string{from.Network(), from.Network() + "6"} {
		list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", supervisor, table))
		for line := range strings.Lines(string(list)) {
			if f := strings.Fields(line); len(f) > inode && strings.HasSuffix(f[local], near) && strings.HasSuffix(f[remote], far) {
				return "socket:[" + f[inode] + "]"
			}
		}
	}
	return ""
}

func holderOf(proc, socket string) (pid string) {
	if socket == "" {
		return ""
	}
	folders, _ := filepath.Glob(proc + "/[0-9]*/fd")
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if target, _ := os.Readlink(folder + "/" + entry.Name()); target == socket {
				return filepath.Base(filepath.Dir(folder))
			}
		}
	}
	return ""
}

// parentOf returns nothing for a process whose parent is outside.
func parentOf(proc, pid string) string {
	stat := readStart(proc+"/"+pid+"/stat", 256)
	// The name, in parentheses, may itself hold any character.
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) != "0" {
		return string(fields[1])
	}
	return ""
}

func readStart(path string, limit int64) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, limit))
	return start
}
