//go:build long && !unprivileged

package integration

import (
	"fmt"
	"testing"

	"realm/integration/internal/cluster"
	"realm/integration/internal/rig"
)

// The other tests of Kubernetes trust the cluster to be real, and to leave the host as it was.
func TestClusterRunsPodsAndLeavesTheHostAlone(t *testing.T) {
	const host = `cat /proc/sys/vm/overcommit_memory /proc/sys/kernel/panic* /proc/sys/net/ipv4/ip_forward; hostname; ls /sys/class/net
		ls -d /var/lib/kubelet /var/log/pods /run/containerd/s /usr/libexec/kubernetes /sys/fs/cgroup/*/kubepods /sys/fs/cgroup/kubepods; true`
	r := rig.New(t, 0)
	before := r.Host(host).Stdout
	c := cluster.New(r, cluster.Options{KubeletRoot: "/var/lib/elsewhere"})
	for name, more := range map[string]string{"plain": "hostUsers: true", "mapped": "hostUsers: false"} {
		c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {%s, containers: [{name: main, image: %q}]}}`, name, more, cluster.Busybox))
	}
	c.AwaitReady("plain")
	c.AwaitReady("mapped")
	c.Exec("plain", "", "cat /proc/self/uid_map").OK().Says("4294967295")
	c.Exec("mapped", "", "cat /proc/self/uid_map").OK().Says("65536")
	c.Node("ls /var/lib/elsewhere/pods | wc -l").Prints("2")
	r.Host(host).Prints(before)
}
