package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

func TestHostFilesAreOutOfReach(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, path := range []string{r.Write(r.Home+"/notes", "x"), r.Write(r.Workspace+"-sibling/notes", "x"), r.Policy} {
			r.Denied(`cat "$1"`, path)
			r.Denied(`ln -sf "$1" link && cat link`, path)
		}
		r.Denied(`ls "$1"/audit`, r.State)

		shared := r.Mkdir(r.Base + "/shared")
		r.Write(shared+"/public", "public")
		r.Ctl("down").OK()
		r.SetPolicy(map[string]any{"mounts": []any{map[string]any{"source": shared}}})
		r.Inside(`cat "$1"/public`, shared).Prints("public")
		r.Denied(`touch "$1"/public`, shared)
		r.Denied(`touch "$1"/new`, r.Home)
		if r.IsRoot() {
			rig.Must(t, os.Chmod(r.Write(shared+"/root-only", "x"), 0o600))
			r.Denied(`cat "$1"/root-only`, shared)
			r.Denied("head -c1 /etc/shadow")
		}
		// Whatever else is writable is memory that ends with the session.
		r.Inside(`find / \( -path /proc -o -path /tmp -o -path /run -o -path /dev -o -path "$HOME" -o -path '/usr/*/*' -o -path '/sys/*/*' \) -prune \
			-o ! -type l -writable -print 2>/dev/null; :`).Prints("")
	})
}

func TestHostEnvironmentAndDescriptorsStayOut(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Env = append(r.Env, "HOST_ONLY=canary")
		r.Denied(`cat /proc/[0-9]*/environ 2>/dev/null | grep -q canary`)

		extra, err := os.Open(r.Write(r.Home+"/notes", "x"))
		rig.Must(t, err)
		defer extra.Close()
		r.Ctl("down").OK()
		descriptors := func(argv ...string) rig.Result {
			cmd := r.Command(argv[0], append(argv[1:], "-c", "ls /proc/$$/fd; :")...)
			cmd.ExtraFiles = []*os.File{extra, extra}
			return r.Run(cmd)
		}
		descriptors("realmctl", "exec", "--", "sh").Prints("0\n1\n2")
		descriptors("sh").Says("\n3\n", "\n4\n")
		r.Inside("readlink /proc/1/fd/* || cat /proc/1/environ || : < /proc/1/mem").Fails()
		r.Denied(`test -d /proc/"$1"`, fmt.Sprint(r.Status().ShimPid))
	})
}

func TestHostServersAreOutOfReach(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "host") })
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		server := httptest.NewServer(handler)
		defer server.Close()
		r.Denied(`curl -fsS "$1"`, server.URL)

		for address, flag := range map[string]string{r.Home + "/socket": "--unix-socket", "@" + r.Base: "--abstract-unix-socket"} {
			listener, err := net.Listen("unix", address)
			rig.Must(t, err)
			defer listener.Close()
			go func() { _ = http.Serve(listener, handler) }()
			_ = os.Chmod(address, 0o666)
			r.Denied(`curl -fsS --noproxy '*' "$1" "$2" http://localhost/`, flag, strings.TrimPrefix(address, "@"))
		}
	})
}

func TestProfileAsSeenInside(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Inside("grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | tr -s 0 | xargs").Prints("0 0 0 0 0 1 2")
		r.Inside("ls /sys/class/net").Says("lo").Omits("eth")
		r.Denied("grep -s . /proc/key-users /proc/interrupts")
		r.Host(`cc -o probe "$1"`, r.Write("probe.c", r.Read(rig.Repo+"/integration/testdata/probe.c"))).OK()
		for _, call := range []string{"unshare", "clone", "prlimit"} {
			r.Denied(`./probe "$1"`, call)
		}
	})
}

func TestAContainerThatLosesTheProfileIsDegraded(t *testing.T) {
	// Sets the flags of /tmp in the mount namespace of a process. The right to
	// do so comes from joining that namespace's owner, which NS_GET_USERNS gives.
	const remount = `python3 -c '
import ctypes, fcntl, os, sys
libc, NS_GET_USERNS = ctypes.CDLL(None), 0xb701
mounts = os.open("/proc/%s/ns/mnt" % sys.argv[1], os.O_RDONLY)
sys.exit(libc.setns(fcntl.ioctl(mounts, NS_GET_USERNS), 0) or libc.setns(mounts, 0) or
	libc.mount(None, b"/tmp", None, ctypes.c_ulong(int(sys.argv[2])), None))' "$@"`
	const bare = syscall.MS_REMOUNT | syscall.MS_BIND
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		supervisor := fmt.Sprint(rig.Descendants(r.Status().ShimPid)[0])
		r.Host(remount, supervisor, fmt.Sprint(bare)).OK()
		if status := r.Status(); status.State != tool.Degraded {
			t.Errorf("the state is %s", status.State)
		}
		r.Inside("true").Exits(125).Refused(spec.RealmNotActive).Says("without nosuid")
		r.Host(remount, supervisor, fmt.Sprint(bare|syscall.MS_NOSUID|syscall.MS_NODEV)).OK()
		r.Inside("true").OK()
	})
}

func TestNoSetuidFileCanBeLeft(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(`cc -o probe "$1"`, r.Write("probe.c", r.Read(rig.Repo+"/integration/testdata/probe.c"))).OK()
		for _, call := range []string{"chmod-setuid", "chmod-setgid", "open-setuid", "mknod-setuid", "openat2-setuid"} {
			r.Inside(`./probe "$1"`, call).Exits(1)
			r.Host("find . -perm /6000").Prints("")
			r.Host(`./probe "$1" && find . -perm /6000 -print -delete | grep -q .`, call).OK()
		}
	})
}
