package runtime

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

// node is a host whose kubelet has its root at /data/k, and runs the pods U and V.
func node(t *testing.T) *engine {
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(`1 0 8:1 / / rw - ext4 disk rw
2 1 0:30 / /data/k/pods/U/volumes/kubernetes.io~secret/key rw - tmpfs tmpfs rw
3 1 0:30 /..1/token /data/k/pods/U/volume-subpaths/key/app/0 rw - tmpfs tmpfs rw
4 1 8:1 /data/k/pods/U/volumes/kubernetes.io~empty-dir/work/part /data/k/pods/U/volume-subpaths/work/app/1 rw - ext4 disk rw
5 1 8:1 /etc/ssh /data/k/pods/U/volume-subpaths/host/app/2 rw - ext4 disk rw
6 1 8:1 /mnt/local /data/k/pods/U/volumes/kubernetes.io~local-volume/pv rw - ext4 disk rw
7 1 8:1 /mnt/local/part /data/k/pods/U/volume-subpaths/pv/app/3 rw - ext4 disk rw
8 1 8:16 / /data/k/plugins/kubernetes.io/csi/driver/1/globalmount rw - ext4 cloud rw
9 1 8:16 / /data/k/pods/U/volumes/kubernetes.io~csi/cloud/mount rw - ext4 cloud rw
10 1 8:16 /part /data/k/pods/U/volume-subpaths/cloud/app/4 rw - ext4 cloud rw
11 1 8:1 /home /data/k/pods/U/volumes/kubernetes.io~csi/host/mount rw - ext4 disk rw
12 1 8:1 /data/k/pods/V/volumes/kubernetes.io~empty-dir/work /data/k/pods/U/volume-subpaths/other/app/5 rw - ext4 disk rw
13 1 8:1 /home /store/volumes/bound/_data rw - ext4 disk rw
14 1 8:1 /etc/pods/U/volumes/a/b /data/k/pods/U/volume-subpaths/host/app/6 rw - ext4 disk rw
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	return &engine{id: "C", pod: "U", sandbox: "S", volumes: []string{"/store/volumes"}, mounts: mounts}
}

func TestEngineOwns(t *testing.T) {
	const pod, cri = "/data/k/pods/U/", "/c/io.containerd.grpc.v1.cri/"
	check := func(e *engine, wantOwned, wantWritable bool, sources ...string) {
		t.Helper()
		for _, source := range sources {
			if owned, writable := e.owns(source); owned != wantOwned || owned && writable != wantWritable {
				t.Errorf("%s: owned %v, writable %v", source, owned, writable)
			}
		}
	}
	e := node(t)
	check(e, true, true,
		pod+"volumes/kubernetes.io~empty-dir/work", pod+"volumes/kubernetes.io~secret/key", pod+"volumes/kubernetes.io~csi/cloud/mount",
		pod+"volume-subpaths/key/app/0", pod+"volume-subpaths/work/app/1", pod+"volume-subpaths/cloud/app/4",
		pod+"containers/app/1f", cri+"containers/C/volumes/1", cri+"sandboxes/S/shm", "/store/volumes/named/_data")
	check(e, true, false,
		pod+"etc-hosts", cri+"sandboxes/S/resolv.conf", cri+"image-volumes/S/1", cri+"image-volumes/S/1/part", "/store/vfs-containers/C/userdata/hosts")
	check(e, false, false,
		// Host folders by another name.
		pod+"volume-subpaths/host/app/2", pod+"volumes/kubernetes.io~local-volume/pv", pod+"volume-subpaths/pv/app/3",
		pod+"volumes/kubernetes.io~csi/host/mount", "/store/volumes/bound/_data", "/store/vfs-containers/C/userdata/overlay/1/merge",
		// Host folders that a pod had made, under names like the engine's.
		pod+"volume-subpaths/host/app/6", "/etc/io.containerd.a/sandboxes/b/shm", "/etc/a-containers/b/userdata/shm",
		// Those of other pods and containers.
		cri+"sandboxes/T/shm", cri+"sandboxes/T/resolv.conf",
		"/data/k/pods", "/data/k/pods/U", "/data/k/pods/V/volumes/kubernetes.io~secret/key", "/var/lib/kubelet/pods/V/etc-hosts",
		pod+"volume-subpaths/other/app/5", cri+"containers/D/volumes/1", cri+"image-volumes/T/1", "/other/volumes/named/_data")

	e.pod = ""
	check(e, true, false, "/var/lib/kubelet/pods/V/etc-hosts")
	check(e, false, false, pod+"etc-hosts", "/var/lib/kubelet/pods", "/var/lib/kubelet/pods/V")
}

func TestAnImageCannotNameAPod(t *testing.T) {
	annotations := map[string]string{"io.kubernetes.cri.sandbox-uid": "U", "io.kubernetes.cri.sandbox-id": "S"}
	for bundle, want := range map[string]bool{"/c/io.containerd.runtime.v2.task/k8s.io/C": true, "/store/vfs-containers/C/userdata": false} {
		e, err := findEngine(bundle, "C", annotations)
		if err != nil {
			t.Fatal(err)
		}
		for _, source := range []string{"/data/k/pods/U/volumes/a/b", "/c/io.containerd.grpc.v1.cri/image-volumes/S/1"} {
			if owned, _ := e.owns(source); owned != want {
				t.Errorf("with the bundle %s, %s: owned %v", bundle, source, owned)
			}
		}
	}
}
