package cluster

import (
	"regexp"
	"strings"
)

// listTraces takes a pattern of a pod's ids in a file, since as an argument it would find
// the search itself. The pod's processes are known by their cgroups, and containerd's by their arguments.
const listTraces = `
for dir in /proc/[0-9]*; do
	if grep -qsaE -f "$2" $dir/cgroup $dir/cmdline; then echo "process $(tr '\0' ' ' <$dir/cmdline)"; fi
done
grep -E -f "$2" /proc/self/mountinfo | sed 's/^/mount /'
find /sys/fs/cgroup -type d | grep -E -f "$2" | sed 's/^/cgroup /'
find /run /var/lib /var/log "$1" -name rootfs -prune -o -name snapshots -prune -o -print | grep -E -f "$2" | sed 's/^/file /'
true`

var podID = regexp.MustCompile(`[0-9a-f]{64}|[0-9a-f-]{36}`)

// Traces learns a running pod's ids. The function that it returns lists what the
// node has of that pod, then or after its end: processes, mounts, cgroups and files.
func (c *Cluster) Traces(pod string) func() []string {
	c.T.Helper()
	ids := c.Node(`uid=$(kubectl get pod "$1" -o 'jsonpath={.metadata.uid}') && echo "$uid" &&
		ctr --namespace k8s.io containers list --quiet "labels.\"io.kubernetes.pod.uid\"==$uid"`, pod).OK().Stdout
	pattern := strings.Join(podID.FindAllString(ids, -1), "|")
	return func() []string {
		c.T.Helper()
		found := c.Node(listTraces, c.KubeletRoot, c.Write(c.scratch+"/pattern", pattern)).OK().Stdout
		return strings.FieldsFunc(found, func(r rune) bool { return r == '\n' })
	}
}

// AwaitNone waits until a list from Traces is empty. The kubelet removes some of it only once a minute.
func (c *Cluster) AwaitNone(traces func() []string) {
	c.T.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			c.T.Logf("left on the node:\n%s", strings.Join(left[:min(len(left), 40)], "\n"))
		}
	}()
	c.Await("nothing of the pod is left", func() bool {
		left = traces()
		return len(left) == 0
	})
}
