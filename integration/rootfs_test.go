package integration

import (
	"net"
	"os"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

// unpackBusybox makes the policy's rootfs: a system with no C library and no bash.
func unpackBusybox(r *rig.Rig) string {
	root := r.Base + "/rootfs"
	r.Host(`set -e; mkdir "$1"; cd "$1"; mkdir -p bin etc var/lib opt; cp "$(command -v busybox)" bin
		for name in $(busybox --list); do [ -e bin/$name ] || ln -s /bin/busybox bin/$name; done
		echo ID=tiny >etc/os-release; echo packages >var/lib/db`, root).OK()
	r.SetPolicy(map[string]any{"rootfs": root})
	return root
}

func TestRootfsReplacesTheHostsSystem(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		unpackBusybox(r)
		r.Write(".env", "TOKEN=s3cret")
		r.Inside(`cat /etc/os-release /var/lib/db; id -u; echo made >made; echo kept >~/kept; grep -c :/bin/sh /etc/passwd`).
			Prints("ID=tiny\npackages\n" + r.Host("id -u").Text() + "\n1")
		r.Host("cat made").Prints("made")
		r.Denied("test -e /usr/bin/git")
		r.Denied("cat .env")
		r.Inside(`grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status | tr -d '\t'`).Prints("CapEff:0000000000000000\nNoNewPrivs:1\nSeccomp:2")
		for _, path := range []string{"/bin/new", "/opt/new", "/etc/os-release", "/new"} {
			r.Inside(`echo >>"$1"`, path).Exits(1).Says("can't create")
		}
	})
}

func TestRootfsLinksReachNothingOnTheHost(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		root := unpackBusybox(r)
		outside := r.Mkdir(r.Base + "/outside")
		r.Write(outside+"/secret", "s3cret")
		r.Host(`set -e; cd "$1"; rm -r var
			for name in usr var tmp proc sys dev home run .realm etc/ssl; do ln -s "$2" $name; done
			for name in passwd hosts gitconfig motd; do ln -s "$2/secret" etc/$name; done
			ln -s ../outside up; ln -s /.realm/realm-shim "$(printf '\377')"; cp bin/busybox "$(printf '\357\277\275')"
			mkfifo etc/group etc/pipe; printf /bin/evil.so >etc/ld.so.preload; find . "$2" | sort >~/before`, root, outside).OK()
		for _, path := range []string{"/usr/secret", "/up/secret", "/etc/motd", "/etc/ssl/secret", "/etc/passwd"} {
			r.Inside(`grep s3cret "$1"`, path).Exits(map[bool]int{true: 1, false: 2}[path == "/etc/passwd"])
			r.Host(`grep s3cret "$1"`, root+path).OK()
		}
		r.Inside(`id -un && echo x >/tmp/x && echo x >~/x && test -d /proc/1 && test -c /dev/null`).OK()
		r.Ctl("down").OK()
		r.Host(`cd "$1" && find . "$2" | sort | cmp - ~/before && cat "$2/secret"`, root, outside).Prints("s3cret")
	})
}

func TestRootfsSocketsAreHidden(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		root := unpackBusybox(r)
		listener, err := net.Listen("unix", root+"/opt/s")
		rig.Must(t, err)
		defer listener.Close()
		rig.Must(t, os.Chmod(root+"/opt/s", 0o777))
		r.Host(`test -S "$1"/opt/s`, root).OK()
		r.Inside("test -e /opt/s && ! test -S /opt/s").OK()
	})
}

func TestUnfitRootfsIsRefused(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host("ln -s /usr link").OK()
		for rootfs, code := range map[string]spec.Code{
			"/": spec.PolicyDenied, r.Home: spec.PolicyDenied, r.Workspace: spec.PolicyDenied, r.Mkdir("root"): spec.PolicyDenied, r.Path("link"): spec.PolicyDenied,
			r.Base + "/absent": spec.SandboxStartFailed, r.Mkdir(r.Base + "/empty"): spec.SandboxStartFailed, r.Write(r.Base+"/root.tar", ""): spec.SandboxStartFailed,
		} {
			r.SetPolicy(map[string]any{"rootfs": rootfs})
			r.Ctl("run", "--", "true").Refused(code).Says("rootfs")
		}
	})
}
