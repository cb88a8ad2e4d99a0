package engine

import (
	"os/exec"
	"slices"

	"realm/integration/internal/rig"
)

// Containerd is a daemon of root's, with a socket of its own.
type Containerd struct{ *place }

// NewContainerd starts the daemon, which ends with the test.
func NewContainerd(r *rig.Rig) *Containerd {
	r.T.Helper()
	c := &Containerd{newPlace(r)}
	config := r.Write(c.Scratch+"/containerd.toml", `version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
`)
	r.Start(c.Enter("containerd", "--config", config, "--root", c.Scratch+"/store", "--state", c.Scratch+"/run", "--address", c.socket()))
	rig.Eventually(r.T, "containerd answers", func() bool { return r.Exists(c.socket()) && c.Do("version").Code == 0 })
	return c
}

func (c *Containerd) socket() string { return c.Scratch + "/containerd.sock" }

// Cmd prepares ctr with these arguments.
func (c *Containerd) Cmd(args ...string) *exec.Cmd {
	return c.Enter(slices.Concat([]string{"ctr", "--address", c.socket()}, args)...)
}

// Do runs ctr.
func (c *Containerd) Do(args ...string) rig.Result {
	c.T.Helper()
	return c.Run(c.Cmd(args...))
}
