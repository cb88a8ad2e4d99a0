// Package cluster gives a test a real Kubernetes of one node: etcd, the API server,
// the controller manager, the scheduler, a kubelet and containerd. They run in
// namespaces and cgroups of their own, reach no network, and end with the test.
// The tests must be root, and `hack/setup.sh long` installs the programs.
package cluster

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"realm/integration/internal/rig"
)

//go:embed node.sh
var nodeScript string

// Options are how a cluster differs from the usual one.
type Options struct {
	// KubeletRoot is in place of /var/lib/kubelet. It must lie in /var/lib or the rig's Base.
	KubeletRoot string
	// Network is a process whose network namespace, which the test made, becomes the
	// node's. Pods reach what listens there, and look names up at DNS.
	Network int
	DNS     string
}

// Cluster has the image Busybox, and a RuntimeClass named realm for the built shim.
type Cluster struct {
	*rig.Rig
	// KubeletRoot is a path on the node, whose /run, /var/lib and /var/log are its own.
	KubeletRoot string

	scratch string
	env     []string
	init    int
}

// Installed returns the path of something that hack/setup.sh installed for clusters.
func Installed(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("REALM_KUBERNETES"), "/opt/realm-kubernetes"), name)
}

// New starts a cluster, and returns when it can run pods.
func New(r *rig.Rig, options Options) *Cluster {
	r.T.Helper()
	programs := Installed("bin")
	if !r.IsRoot() || !r.Exists(programs+"/containerd") {
		r.T.Fatalf("a cluster needs root, and the programs that `hack/setup.sh long` puts in %s", programs)
	}
	c := &Cluster{Rig: r, KubeletRoot: cmp.Or(options.KubeletRoot, "/var/lib/kubelet"), scratch: r.Mkdir(r.Base + "/cluster")}
	c.env = []string{"PATH=" + programs + ":" + rig.Bin + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + c.scratch, "KUBECONFIG=" + c.Kubeconfig()}
	c.start(options)
	c.Await("containerd answers", func() bool { return c.Node("test -S /run/containerd/containerd.sock && ctr version").Code == 0 })
	c.importBasics()
	c.Await("the node takes pods", func() bool {
		// Pods need the account and the map, and a node has a taint until it is ready.
		return c.Kubectl("get", "serviceaccount/default", "configmap/kube-root-ca.crt").Code == 0 &&
			c.Kubectl("get", "node", "node", "-o", "jsonpath={.metadata.name}{.spec.taints}").Text() == "node"
	})
	c.Apply(`{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "realm"}, "handler": "realm"}`)
	return c
}

func (c *Cluster) start(options Options) {
	network := []string{"unshare", "--net"}
	if options.Network != 0 {
		network = []string{"nsenter", "--net", "--target", strconv.Itoa(options.Network)}
	}
	script := c.Write(c.scratch+"/node.sh", nodeScript)
	cmd := exec.Command(network[0], append(network[1:], "sh", script, c.cgroup(), c.KubeletRoot, cmp.Or(options.DNS, "10.89.0.1"))...)
	cmd.Dir, cmd.Env, cmd.Stderr = c.scratch, c.env, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC}
	// It lasts until its stdin closes, so it cannot outlive the tests.
	stdin, err := cmd.StdinPipe()
	rig.Must(c.T, err)
	c.T.Cleanup(func() {
		stdin.Close()
		c.removeCgroups()
	})
	if line, _ := c.Start(cmd).ReadString('\n'); line != "started\n" {
		c.T.Fatal("cannot prepare the node's namespaces")
	}
	c.init = cmd.Process.Pid
	c.T.Cleanup(c.explainFailure)
}

func (c *Cluster) cgroup() string { return filepath.Base(c.Base) + "-node" }

func (c *Cluster) removeCgroups() {
	rig.Eventually(c.T, "the node's cgroups are gone", func() bool {
		for _, top := range rig.Cgroups(c.cgroup()) {
			_ = exec.Command("find", top, "-depth", "-type", "d", "-delete").Run()
		}
		return len(rig.Cgroups(c.cgroup())) == 0
	})
}

func (c *Cluster) explainFailure() {
	if c.T.Failed() {
		c.T.Log(c.Node(`kubectl --request-timeout 10s get pods,events -A | tail -n 40
			tail -n 15 /var/log/pods/*/*/*.log | tail -n 100; tail -n 5 "$HOME"/log/*.log | cut -c -400`).Stdout)
	}
}

// Await waits until done. It asks seldom, since each question starts a program.
func (c *Cluster) Await(what string, done func() bool) {
	c.T.Helper()
	for deadline := time.Now().Add(4 * time.Minute); !done(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.T.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Enter prepares a program to run as root on the node, with kubectl and ctr on its PATH.
func (c *Cluster) Enter(argv ...string) *exec.Cmd {
	cmd := c.Command("nsenter", slices.Concat([]string{"--target", strconv.Itoa(c.init), "--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "--wdns=" + c.Dir, "--"}, argv)...)
	cmd.Env = slices.Clone(c.env)
	return cmd
}

// Node runs a shell script on the node, with args from $1.
func (c *Cluster) Node(script string, args ...string) rig.Result {
	c.T.Helper()
	return c.Run(c.Enter(append([]string{"sh", "-c", script, "sh"}, args...)...))
}

// Seen returns how the tests can reach a path of the node.
func (c *Cluster) Seen(path string) string { return fmt.Sprintf("/proc/%d/root%s", c.init, path) }

// Kubeconfig returns the administrator's file, which works on the node.
func (c *Cluster) Kubeconfig() string { return c.scratch + "/kubeconfig" }

// Kubectl runs kubectl as the cluster's administrator.
func (c *Cluster) Kubectl(args ...string) rig.Result {
	c.T.Helper()
	return c.Run(c.Enter(append([]string{"kubectl"}, args...)...))
}

// Apply makes the objects of a manifest, in YAML or JSON.
func (c *Cluster) Apply(manifest string) {
	c.T.Helper()
	cmd := c.Enter("kubectl", "apply", "-f", "-")
	cmd.Stdin = strings.NewReader(manifest)
	c.Run(cmd).OK()
}

// AwaitReady waits until all of a pod's containers run.
func (c *Cluster) AwaitReady(pod string) {
	c.T.Helper()
	c.Kubectl("wait", "--for=condition=Ready", "--timeout=2m", "pod/"+pod).OK()
}

// Exec runs a shell script in a pod's container, which is its first if container is "".
func (c *Cluster) Exec(pod, container, script string, args ...string) rig.Result {
	c.T.Helper()
	return c.Kubectl(append([]string{"exec", "--quiet", pod, "--container=" + container, "--", "sh", "-c", script, "sh"}, args...)...)
}
