//go:build long && !unprivileged

package integration

import (
	"fmt"
	"strings"
	"testing"

	"realm/integration/internal/cluster"
	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
)

// runtimeClassPod takes a name, more of the spec, the main image, and an image to mount.
const runtimeClassPod = `
apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  %[2]s
  securityContext:
    sysctls: [{name: net.ipv4.tcp_keepalive_time, value: "77"}]
  containers:
  - name: main
    image: %[3]s
    command: [sleep, "3600"]
    resources: {limits: {cpu: 300m, memory: 128Mi}}
    volumeMounts:
    - {name: work, mountPath: /part, subPath: part}
    - {name: settings, mountPath: /etc/setting, subPath: setting}
    - {name: secret, mountPath: /etc/word, subPath: word}
    - {name: secret, mountPath: /secret}
    - {name: tools, mountPath: /tools}
    - {name: tools, mountPath: /tools-etc, subPath: etc}
  - name: server
    image: %[4]s
    command: [httpd, -f, -h, /whole]
    resources: {limits: {cpu: 200m}}
    volumeMounts: [{name: work, mountPath: /whole}]
  volumes:
  - {name: work, emptyDir: {}}
  - {name: settings, configMap: {name: settings}}
  - {name: secret, secret: {secretName: secret}}
  - {name: tools, image: {reference: %[4]s}}
`

const runtimeClassHostPod = `{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {runtimeClassName: realm,
  containers: [{name: main, image: %q, env: [{name: UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}],
    volumeMounts: [{name: host, mountPath: /host, subPathExpr: %q}]}],
  volumes: [{name: host, hostPath: {path: %q}}]}}`

// imageWithVolume gives the node an image that declares /data a VOLUME.
func imageWithVolume(c *cluster.Cluster) string {
	const name = "example.com/volume:test"
	p := engine.NewPodman(rig.New(c.T, 0), engine.Debian())
	dir := c.Mkdir(c.Base + "/image")
	c.Write(dir+"/Containerfile", "FROM "+engine.Image+"\nVOLUME /data\n")
	p.Do("build", "--quiet", "--tag="+name, dir).OK()
	p.Do("save", "--quiet", "--output="+dir+"/image.tar", name).OK()
	c.Import(dir + "/image.tar")
	return name
}

func TestKubernetesRuntimeClass(t *testing.T) {
	r := rig.New(t, 0)
	c := cluster.New(r, cluster.Options{KubeletRoot: "/var/lib/elsewhere"})
	image := imageWithVolume(c)
	c.Kubectl("create", "configmap", "settings", "--from-literal=setting=set").OK()
	c.Kubectl("create", "secret", "generic", "secret", "--from-literal=word=said").OK()
	for name, more := range map[string]string{"control": "", "plain": "runtimeClassName: realm", "mapped": "runtimeClassName: realm\n  hostUsers: false"} {
		c.Apply(fmt.Sprintf(runtimeClassPod, name, more, image, cluster.Busybox))
	}
	const confinement = podmanLinks + `; echo >>/etc/hosts && echo wrote; grep -q 'CapBnd:.0*$' /proc/self/status || echo capable`
	c.AwaitReady("control")
	c.Exec("control", "", confinement).Prints("lo eth0\nwrote\ncapable")
	for _, pod := range []string{"plain", "mapped"} {
		c.AwaitReady(pod)
		for _, container := range []string{"main", "server"} {
			c.Exec(pod, container, confinement).Prints("lo")
			c.Exec(pod, container, "cat /proc/sys/net/ipv4/tcp_keepalive_time").Prints("77")
		}
		c.Exec(pod, "main", "echo served >/part/file && wget -qO- http://127.0.0.1/part/file").Prints("served")
		c.Exec(pod, "main", "cat /etc/setting /etc/word /secret/word").Prints("setsaidsaid")
		c.Exec(pod, "main", "touch /data/row && ls /tools/bin/busybox /tools-etc/passwd && ! touch /tools/new").OK()
		c.Exec(pod, "main", podmanLimits).Prints("512 134217728 30000 100000")
	}

	// A hostPath is the policy's to grant, with or without a subPath. The node's
	// programs have the cluster's folder for their home.
	shared, private := r.Mkdir(r.Base+"/shared"), r.Mkdir(r.Base+"/private")
	r.Write(shared+"/part/file", "shared")
	r.Write(private+"/part/file", "private")
	c.Node(`mkdir -p ~/.config/realm && echo "$1" >~/.config/realm/policy.json`, fmt.Sprintf(`{"mounts": [{"source": %q}]}`, shared)).OK()
	refused := map[string][2]string{
		"private": {private, "part"}, "kubelet": {c.KubeletRoot + "/pods", ""},
		"like-a-volume": {private, "pods/$(UID)/volumes/a/b"}, "like-shm": {r.Mkdir(private + "/io.containerd.a/sandboxes/b/shm"), ""},
	}
	for pod, volume := range refused {
		c.Apply(fmt.Sprintf(runtimeClassHostPod, pod, cluster.Busybox, volume[1], volume[0]))
	}
	c.Apply(fmt.Sprintf(runtimeClassHostPod, "shared", cluster.Busybox, "part", shared))
	c.AwaitReady("shared")
	c.Exec("shared", "", "cat /host/file && ! touch /host/new").Prints("shared")
	for pod, volume := range refused {
		c.Await("the pod "+pod+" is refused", func() bool {
			status := c.Kubectl("get", "pod", pod, "-o", "jsonpath={.status.containerStatuses[0]}").Stdout
			return strings.Contains(status, "the policy does not grant it") && (pod == "like-a-volume" || strings.Contains(status, volume[0]))
		})
	}

	traces := c.Traces("mapped")
	c.Kubectl("delete", "pod", "mapped", "--grace-period=1").OK()
	c.AwaitNone(traces)
}
