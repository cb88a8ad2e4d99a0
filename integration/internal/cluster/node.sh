#!/bin/sh
# Runs a cluster of one node: node.sh CGROUP KUBELET_ROOT DNS, in a scratch folder.
# It starts as PID 1 of new pid, mount, uts and ipc namespaces, in a network
# namespace that is not the host's, and all of it ends when its stdin closes.
set -eu
cgroup=$1 kubelet_root=$2 dns=$3 node=10.89.0.1

# The node gets a cgroup of its own in each hierarchy, and sees that as the root.
if [ $$ = 1 ]; then
	mount --make-rprivate /
	mount -t proc proc /proc
	mkdir cgroups
	if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
		top=/sys/fs/cgroup/$cgroup
		mkdir "$top"
		echo 0 >"$top/cgroup.procs"
		mount --bind "$top" cgroups
	else
		mount -t tmpfs -o mode=755 scratch cgroups
		while IFS=: read -r _ controllers own; do
			hierarchy=${controllers#name=}
			[ -n "$hierarchy" ] && [ -d "/sys/fs/cgroup/$hierarchy" ] || continue
			top=/sys/fs/cgroup/$hierarchy$own/$cgroup
			mkdir "$top" "cgroups/$hierarchy"
			for file in cpuset.cpus cpuset.mems; do
				[ ! -f "$top/$file" ] || cat "$top/../$file" >"$top/$file"
			done
			echo 0 >"$top/cgroup.procs"
			mount --bind "$top" "cgroups/$hierarchy"
		done <<-END
			$(cat /proc/self/cgroup)
		END
	fi
	umount --recursive /sys/fs/cgroup
	mount --no-mtab --move cgroups /sys/fs/cgroup
	exec unshare --cgroup catatonit -- sh "$0" "$@"
fi
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
	# On cgroup v2, one that hands controllers down may hold no process.
	mkdir /sys/fs/cgroup/node
	echo 1 >/sys/fs/cgroup/node/cgroup.procs
	echo 0 >/sys/fs/cgroup/node/cgroup.procs
	sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

# These hold the paths that no setting moves.
mkdir -p var-lib var-log log cni
mount --bind var-lib /var/lib
mount --bind var-log /var/log
mount -t tmpfs -o mode=755 scratch /run
mount --make-rshared /
hostname node
ip link set lo up
ip address add $node/32 dev lo

cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://$node:6443", certificate-authority: $PWD/pki/apiserver.crt}}]
users: [{name: admin, user: {token: $cgroup}}]
END
echo "$cgroup,admin,admin,system:masters" >tokens.csv
openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
echo "nameserver $dns" >resolv.conf

cat >cni/10-pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END

cat >containerd.toml <<END
version = 3
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "example.com/pause:test"
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
disable_apparmor = true
enable_cdi = false
cni = {bin_dirs = ["/usr/lib/cni"], conf_dir = "$PWD/cni"}
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.realm]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "$(command -v realm-shim)", SystemdCgroup = false}
END

cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
featureGates: {ImageVolume: true}
cgroupDriver: cgroupfs
clusterDNS: [$dns]
resolvConf: $PWD/resolv.conf
volumePluginDir: $PWD/volume-plugins
# The rest keeps the kubelet from changing the host, and from judging it.
protectKernelDefaults: true
enforceNodeAllocatable: []
oomScoreAdj: 0
makeIPTablesUtilChains: false
failSwapOn: false
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
END

start() { "$@" >"log/$1.log" 2>&1 </dev/null & }
start containerd --config containerd.toml
start etcd --data-dir etcd --unsafe-no-fsync --log-level warn
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir pki --advertise-address $node \
	--service-cluster-ip-range 10.90.0.0/24 --token-auth-file tokens.csv --authorization-mode RBAC \
	--service-account-issuer https://example.com --service-account-key-file accounts.key \
	--service-account-signing-key-file accounts.key --kubelet-preferred-address-types InternalIP \
	--allow-privileged --feature-gates ImageVolume=true
(
	until [ -f pki/apiserver.crt ] && kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.5; done
	start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
		--root-ca-file pki/apiserver.crt --service-account-private-key-file accounts.key --flex-volume-plugin-dir "$PWD/volume-plugins"
	start kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
	# The kubelet insists on these values, so it alone is shown them. With a
	# file of the node's /proc hidden, no user namespace could mount a /proc.
	# shellcheck disable=SC2016
	unshare --mount --propagation unchanged sh -ec '
		mount --make-private /proc
		for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1; do
			file=$(mktemp -p .)
			echo "${setting#*=}" >"$file"
			mount --bind -o ro "$file" "/proc/sys/${setting%=*}"
		done
		exec "$@"' sh kubelet --config kubelet.yaml --kubeconfig kubeconfig --root-dir "$kubelet_root" \
		--cert-dir "$PWD/kubelet-pki" --node-ip $node >log/kubelet.log 2>&1
) </dev/null &
echo started
exec cat
