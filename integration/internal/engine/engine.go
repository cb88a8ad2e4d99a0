// Package engine gives a rig a real container engine of its own. The engine
// runs in a private mount namespace with its own /run, /etc/containers and user
// database, so it can meet no other engine's state, and needs the tests to be root.
package engine

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"realm/integration/internal/rig"
)

// place is the namespace, and the cgroup under which containers go.
type place struct {
	*rig.Rig
	// Scratch is the engine's folder, and Cgroup its containers' parent.
	Scratch, Cgroup string
	holder          int
	// namespaces holds the flags, for unshare and nsenter, of those that it has to itself.
	namespaces []string
}

// Podman needs /dev/mqueue for --ipc=host, and some hosts have none.
const prepare = `set -e
mkdir "$0/dev"; mount -t tmpfs -o mode=755 scratch "$0/dev"; cp -ax /dev/. "$0/dev"
mount --bind /dev/pts "$0/dev/pts"; mkdir -p "$0/dev/mqueue"; mount -t mqueue none "$0/dev/mqueue"
mount --no-mtab --move "$0/dev" /dev
for dir in /run /dev/shm /var/lib/containers /var/lib/cni; do mkdir -p $dir; mount -t tmpfs -o mode=1777 scratch $dir; done
mkdir -p /run/user/$1; chown $1 /run/user/$1; chmod 700 /run/user/$1
mount -t tmpfs -o mode=755 scratch /etc/containers
echo '{"default":[{"type":"insecureAcceptAnything"}]}' >/etc/containers/policy.json
cd "$0"
cp "$HOME/.config/containers/containers.conf" /etc/containers
for file in passwd group subuid subgid; do mount --bind $file /etc/$file; done
echo ready
exec cat`

// The limits are low enough to need no CAP_SYS_RESOURCE, and with no network by
// default the engine changes nothing in the host's.
const containersConf = `[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
netns = "none"
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
[network]
default_rootless_network_cmd = "slirp4netns"
network_config_dir = %q
`

func newPlace(r *rig.Rig, moreNamespaces ...string) *place {
	r.T.Helper()
	if os.Geteuid() != 0 {
		r.T.Fatal("the tests of container engines must run as root")
	}
	p := &place{Rig: r, Scratch: r.Mkdir(r.Base + "/engine"), Cgroup: "/" + filepath.Base(r.Base)}
	p.namespaces = append([]string{"--mount"}, moreNamespaces...)
	r.Write(p.Scratch+"/passwd", fmt.Sprintf("root:x:0:0::/root:/bin/sh\ntester:x:%[1]d:%[1]d::%s:/bin/sh\n", rig.OrdinaryID, r.Home))
	r.Write(p.Scratch+"/group", fmt.Sprintf("root:x:0:\ntester:x:%d:\n", rig.OrdinaryID))
	r.Write(p.Scratch+"/subuid", "tester:300000:65536\n")
	r.Write(p.Scratch+"/subgid", "tester:300000:65536\n")
	r.Write(r.Home+"/.config/containers/containers.conf", fmt.Sprintf(containersConf, p.Scratch+"/networks"))
	r.T.Cleanup(p.cleanUp)
	holder := exec.Command("unshare", slices.Concat(p.namespaces, []string{"--propagation=private", "sh", "-c", prepare, p.Scratch, strconv.Itoa(r.UID)})...)
	holder.Stderr, holder.Env = os.Stderr, r.Env
	// It lasts until its stdin closes, so it cannot outlive the tests.
	stdin, err := holder.StdinPipe()
	rig.Must(r.T, err)
	r.T.Cleanup(func() { stdin.Close() })
	if line, _ := r.Start(holder).ReadString('\n'); line != "ready\n" {
		r.T.Fatal("cannot prepare the engine's mount namespace")
	}
	p.holder = holder.Process.Pid
	return p
}

func (p *place) cleanUp() {
	// Rootless Podman keeps its user namespace alive with a process of its own.
	for _, pid := range p.processes() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	rig.Eventually(p.T, "the engine's cgroups are gone", func() bool {
		for _, top := range rig.Cgroups(p.Cgroup[1:]) {
			_ = exec.Command("find", top, "-depth", "-type", "d", "-delete").Run()
		}
		return len(rig.Cgroups(p.Cgroup[1:])) == 0
	})
}

// processes lists all that the engine started, by this place's mounts.
func (p *place) processes() (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, file := range files {
		if mounts, _ := os.ReadFile(file); bytes.Contains(mounts, []byte(filepath.Base(p.Base)+"/engine/")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// Enter prepares a program to run as the user in the engine's namespace.
func (p *place) Enter(argv ...string) *exec.Cmd {
	id := strconv.Itoa(p.UID)
	cmd := p.Command("nsenter", slices.Concat(p.namespaces, []string{"-t", strconv.Itoa(p.holder), "-S", id, "-G", id, "--wdns=" + p.Dir, "--"}, argv)...)
	cmd.SysProcAttr.Credential = nil
	cmd.Env = append(cmd.Env, "PODMAN_IGNORE_CGROUPSV1_WARNING=1")
	if !p.IsRoot() {
		cmd.Env = append(cmd.Env, "XDG_RUNTIME_DIR=/run/user/"+id)
	}
	return cmd
}

// Seen returns how the tests can reach a path of the engine's namespace.
func (p *place) Seen(path string) string { return fmt.Sprintf("/proc/%d/root%s", p.holder, path) }

// Rootfs unpacks the test image in a new folder.
func Rootfs(r *rig.Rig) string {
	r.T.Helper()
	dir := r.Mkdir(r.Base + "/rootfs")
	r.Host(`tar -xf "$1" -C "$2"`, archive(r), dir).OK()
	return dir
}

// archive packs Debian's static busybox as an image, in which /work is a link.
func archive(r *rig.Rig) string {
	r.T.Helper()
	busybox, err := os.ReadFile("/bin/busybox")
	rig.Must(r.T, err)
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	add := func(h tar.Header, content []byte) {
		h.Size = int64(len(content))
		rig.Must(r.T, w.WriteHeader(&h))
		_, err := w.Write(content)
		rig.Must(r.T, err)
	}
	for _, dir := range []string{"bin/", "etc/", "run/", "run/lock/", "srv/", "srv/project/", "tmp/"} {
		add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}, nil)
	}
	add(tar.Header{Name: "bin/busybox", Mode: 0o755}, busybox)
	add(tar.Header{Name: "etc/passwd", Mode: 0o644}, []byte("root:x:0:0::/root:/bin/sh\n"))
	add(tar.Header{Name: "etc/image", Mode: 0o644}, []byte("from the image\n"))
	add(tar.Header{Typeflag: tar.TypeSymlink, Name: "work", Linkname: "srv/project"}, nil)
	for _, applet := range strings.Fields(r.Host("/bin/busybox --list").OK().Stdout) {
		if applet != "busybox" {
			add(tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}, nil)
		}
	}
	rig.Must(r.T, w.Close())
	return r.Write(r.Base+"/image.tar", packed.String())
}
