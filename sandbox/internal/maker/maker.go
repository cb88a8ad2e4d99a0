// Package maker is the short-lived child of the shim that calls libcontainer. It
// runs on the host with the shim's rights, and trusts the shim.
//
// libcontainer starts a container by running its caller's program again. A small
// caller makes that start cheap.
package maker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"realm/sandbox/internal/limits"
	"realm/spec"
	"realm/spec/profile"
)

// Verb is the maker's first argument.
const Verb = "make"

const shimFD = 3

// LogLevel is for libcontainer's first stages. Unless told, they send each of
// their debug lines, which the parent then parses and drops.
var LogLevel = strconv.Itoa(int(logrus.WarnLevel))

// Order is the shim's one message, in JSON.
type Order struct {
	// Version must be the maker's own, since neither this format nor the supervisor's has one.
	Version string
	// Dir and ID place libcontainer's state.
	Dir, ID string
	Input   profile.Input
	// Systemd says that systemd makes the cgroup.
	Systemd bool
	// HostEnv is the shim's, which leads to the user's systemd.
	HostEnv []string
}

// Files come with an Order. They are the stdin of the container's first
// process, its stdout and stderr, and its descriptor 3.
type Files struct{ Root, Stderr, Supervisor *os.File }

// Send gives the order to the maker on socket. The caller keeps its files.
func (o *Order) Send(socket *os.File, f Files) error {
	rights := unix.UnixRights(int(f.Root.Fd()), int(f.Stderr.Fd()), int(f.Supervisor.Fd()))
	if err := unix.Sendmsg(int(socket.Fd()), []byte{0}, rights, nil, unix.MSG_NOSIGNAL); err != nil {
		return err
	}
	return json.NewEncoder(socket).Encode(o)
}

func receiveFiles() (f Files, err error) {
	oob := make([]byte, unix.CmsgSpace(3*4))
	_, size, _, _, err := unix.Recvmsg(shimFD, make([]byte, 1), oob, unix.MSG_CMSG_CLOEXEC)
	messages, _ := unix.ParseSocketControlMessage(oob[:size])
	if len(messages) == 0 {
		return f, cmp.Or(err, io.EOF)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if len(fds) != 3 {
		return f, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	return Files{os.NewFile(uintptr(fds[0]), "root"), os.NewFile(uintptr(fds[1]), "stderr"), os.NewFile(uintptr(fds[2]), "supervisor")}, nil
}

// Receipt is the answer.
type Receipt struct {
	// Pid is the container's first process. It is the maker's child, and is never waited for here.
	Pid         int
	CgroupPaths map[string]string
	// Note is limits.Record's.
	Note  []byte
	Error string
}

// Run serves one Order, and exits as soon as the shim hangs up, which a shim
// that needs no container does without one.
func Run() error {
	prepare()
	files, err := receiveFiles()
	if errors.Is(err, io.EOF) {
		return nil
	}
	// With one thread to run Go code, a read that blocks would hold up libcontainer.
	err = errors.Join(err, unix.SetNonblock(shimFD, true))
	shim := os.NewFile(shimFD, "shim")
	var order Order
	if err = cmp.Or(err, json.NewDecoder(shim).Decode(&order)); err != nil {
		return fmt.Errorf("read the container's description: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, shim)
		os.Exit(0)
	}()
	receipt, err := order.fill(files)
	files.Root.Close()
	if files.Supervisor.Close(); err != nil {
		receipt.Error = err.Error()
	}
	if err := json.NewEncoder(shim).Encode(receipt); err != nil {
		return err
	}
	select {}
}

// prepare does what libcontainer would otherwise do on first use, while the order is not
// here yet: JSON builds its tables, os tries out pidfds, and the cgroup mounts are read.
func prepare() {
	_, _ = json.Marshal(libcontainer.State{})
	if self, err := os.FindProcess(os.Getpid()); err == nil {
		_ = self.Release()
	}
	_, _ = cgroups.GetCgroupMounts(false)
}

func (o *Order) fill(f Files) (r Receipt, err error) {
	if o.Version != spec.Version() {
		return r, fmt.Errorf("realm-init is version %s and realm-shim %s; install them together, then run `realmctl down`", spec.Version(), o.Version)
	}
	for _, variable := range o.HostEnv {
		if name, value, _ := strings.Cut(variable, "="); name != "GOMAXPROCS" {
			_ = os.Setenv(name, value)
		}
	}
	oci, rootless := profile.Build(o.Input), os.Geteuid() != 0
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{
		CgroupName:       "realm-" + o.ID,
		UseSystemdCgroup: o.Systemd,
		Spec:             oci,
		RootlessEUID:     rootless,
		RootlessCgroups:  rootless || o.Input.CgroupsPath == "",
	})
	if err != nil {
		return r, err
	}
	container, err := libcontainer.Create(o.Dir, o.ID, config)
	if err != nil {
		return r, err
	}
	state, err := container.State()
	if err != nil {
		return r, err
	}
	// Even with no path, libcontainer makes a cgroup wherever it may.
	if r.Note, err = limits.Record(o.Dir, config.Cgroups, state.CgroupPaths); err != nil {
		return r, err
	}
	// Plain files, so that os/exec starts no copying goroutines, which libcontainer would wait for.
	process := &libcontainer.Process{
		Args: oci.Process.Args, Env: oci.Process.Env, Cwd: "/", Init: true, LogLevel: LogLevel,
		Stdin: f.Root, Stdout: f.Stderr, Stderr: f.Stderr, ExtraFiles: []*os.File{f.Supervisor},
	}
	if err := container.Start(process); err != nil {
		return r, err
	}
	if r.Pid, err = process.Pid(); err != nil {
		return r, err
	}
	if err := container.Exec(); err != nil {
		return r, err
	}
	// Systemd may have put the cgroup elsewhere, and libcontainer drops one that it may not make.
	if state, err = container.State(); err == nil {
		r.CgroupPaths = state.CgroupPaths
	}
	return r, err
}
