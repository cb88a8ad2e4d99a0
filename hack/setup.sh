#!/bin/sh
# Installs what is missing on Debian or Ubuntu: hack/setup.sh build|test|long|vm|bench|lint
# Programs that Debian does not have go under .cache/ or into node_modules.
set -eu
cd "$(dirname "$0")/.."

# debian PACKAGE... installs those that are not there, through sudo if need be.
debian() {
	missing=
	for package; do
		dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
	done
	[ -n "$missing" ] || return 0
	if ! command -v apt-get >/dev/null; then
		echo "setup: this is not Debian or Ubuntu; if the next step fails, install your equivalents of:$missing" >&2
		return 0
	fi
	echo "setup: installing$missing" >&2
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo apt-get update -qq
	# shellcheck disable=SC2086
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
}

# peers NAME... installs the npm packages that tests run against.
peers() {
	command -v npm >/dev/null || debian nodejs npm
	for name; do
		dir=integration/peers/$name
		manifest=$dir/package.json
		cmp -s "$manifest" "$dir/node_modules/.installed" && continue
		echo "setup: installing $dir" >&2
		(cd "$dir" && npm install --no-package-lock --no-audit --no-fund --loglevel=error >/dev/null)
		cp "$manifest" "$dir/node_modules/.installed"
	done
}

# engines installs the container engines that root's tests run against. Podman 5
# goes outside the checkout, where the tests' ordinary user can run it too.
engines() {
	[ "$(id -u)" = 0 ] || return 0
	debian podman runc containerd uidmap slirp4netns busybox-static containernetworking-plugins iptables
	prefix=${REALM_PODMAN5:-/opt/realm-podman5}
	[ ! -x "$prefix/bin/podman" ] || return 0
	if ! command -v micromamba >/dev/null; then
		echo "setup: the Podman 5 tests will fail: install micromamba, or set REALM_PODMAN5 to a prefix that has bin/podman" >&2
		return 0
	fi
	echo "setup: installing Podman 5 in $prefix" >&2
	micromamba create -q -y -p "$prefix" -c conda-forge 'podman=5.8' >/dev/null
}

# keys installs the programs that hold and check the keys which tests make. The
# tests start sshd themselves, and Debian's marker file keeps its service off.
keys() {
	if [ ! -x /usr/sbin/sshd ] && command -v apt-get >/dev/null; then
		sudo=
		[ "$(id -u)" = 0 ] || sudo=sudo
		$sudo install -D -m 644 /dev/null /etc/ssh/sshd_not_to_be_run
	fi
	debian openssh-client openssh-server gpg gpg-agent libnss-wrapper
}

# recent_git installs a git that knows every format which hostfs/gitdir reads.
recent_git() {
	[ -z "${REALM_RECENT_GIT:-}" ] && [ ! -x .cache/git/bin/git ] || return 0
	if ! command -v micromamba >/dev/null; then
		echo "setup: the tests of hostfs/gitdir will fail: install micromamba, or set REALM_RECENT_GIT to the prefix of git 2.45 or later" >&2
		return 0
	fi
	micromamba create -q -y -p "$PWD/.cache/git" -c conda-forge 'git>=2.45' >/dev/null
}

# suites installs the tests of other projects, which the write gate must not disturb.
suites() {
	debian libpython3.11-testsuite zlib1g-dev
	[ -d .cache/git-suite ] || hack/git-suite.sh .cache/git-suite
}

# projects installs real projects, and what they build with.
projects() {
	debian chromium python3-matplotlib ocaml-findlib python3-pytest python3-simplejson python3-toolz ant junit librust-semver-dev librust-strsim-dev librust-serde-dev
	[ -x .cache/uv/bin/uv ] || micromamba create -q -y -p "$PWD/.cache/uv" -c conda-forge uv >/dev/null
	[ -d .cache/projects ] || hack/projects.sh .cache/projects
}

# kubernetes installs a cluster's programs, and a system for its pods' image. Debian's
# containerd and runc are too old for a pod with a user namespace or an image volume.
kubernetes() {
	[ "$(id -u)" = 0 ] || return 0
	debian catatonit containernetworking-plugins openssl
	prefix=${REALM_KUBERNETES:-/opt/realm-kubernetes}
	[ -x "$prefix/bin/kubelet" ] || micromamba create -q -y -p "$prefix" -c conda-forge \
		kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd runc=1.4 >/dev/null
	for program in ctr containerd-shim-runc-v2 containerd; do
		[ -x "$prefix/bin/$program" ] || CGO_ENABLED=0 GOBIN="$prefix/bin" go install -trimpath -ldflags '-s -w' \
			-tags no_btrfs,no_devmapper,no_zfs,no_aufs,no_tracing "github.com/containerd/containerd/v2/cmd/$program@v2.2.10"
	done
	[ ! -f "$prefix/debian.tar" ] || return 0
	mmdebstrap --quiet --variant=essential --include=git,ca-certificates bookworm "$prefix/partial.tar"
	mv "$prefix/partial.tar" "$prefix/debian.tar"
}

for_build() {
	debian gcc libc6-dev libseccomp-dev pkg-config make
}

for_test() {
	for_build
	debian git git-lfs curl procps python3 less iproute2 strace python3-pip python3-venv netbase tzdata
	# The corpus of everyday commands, and a root with no C library.
	debian g++ gdb rustc cargo postgresql patch xz-utils busybox-static
	# An image with another C library.
	debian musl-tools bash-static
	# File systems that tests make: one to fill, and one with reflinks.
	debian e2fsprogs xfsprogs
	command -v javac >/dev/null || debian default-jdk-headless
	keys
	recent_git
	engines
	command -v mvn >/dev/null || debian maven
	peers acp mcp omp net
}

for_long() {
	for_test
	debian mmdebstrap debian-archive-keyring man-db gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	peers opencode
	suites
	projects
	kubernetes
}

for_vm() {
	for_build
	debian mmdebstrap debian-archive-keyring qemu-system-x86 e2fsprogs
}

# npm_cache leaves a lock file and a cache from which `npm ci` needs no network.
npm_cache() {
	manifest=integration/peers/install/package.json
	dir=.cache/npm-install
	cmp -s "$manifest" "$dir/.installed" && return 0
	echo "setup: filling $dir" >&2
	rm -rf "$dir" && mkdir -p "$dir" && cp "$manifest" "$dir"
	(cd "$dir" && npm install --cache cache --omit-lockfile-registry-resolved=false --ignore-scripts --no-audit --no-fund --loglevel=error >/dev/null && rm -rf node_modules)
	cp "$manifest" "$dir/.installed"
}

for_bench() {
	for_test
	debian bubblewrap socat ripgrep
	peers bench
	npm_cache
}

for_lint() {
	for_build
	peers omp
	version=2.12.2
	prefix=$PWD/.cache/lint
	if [ -x "$prefix/bin/golangci-lint" ]; then
		return 0
	elif command -v micromamba >/dev/null; then
		# Compiling it takes minutes.
		micromamba create -q -y -p "$prefix" -c conda-forge "golangci-lint=$version" >/dev/null
	else
		GOBIN="$prefix/bin" go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
}

case "${1:-}" in
build | test | long | vm | bench | lint) "for_$1" ;;
*)
	echo "usage: hack/setup.sh build|test|long|vm|bench|lint" >&2
	exit 2
	;;
esac
