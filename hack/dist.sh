#!/bin/bash
# Builds a tarball and a .deb, as `make dist` does. With GOARCH set to another
# machine's it cross-compiles. The same commit gives the same bytes.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

out=$(realpath -m "${DIST:-dist}")
arch=$(go env GOARCH)
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

# dpkg wants a version that starts with a digit, and sorts it.
case ${VERSION:?run make dist} in
v[0-9]* | [0-9]*.*) version=${VERSION#v} ;;
*) version=0.0.0+git$(date -u -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S).$VERSION ;;
esac
version=${version//-/.}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
usr=$stage/root/usr
doc=$usr/share/doc/realm

# cross_compile points cgo at Debian's cross compiler and at a libseccomp for
# the other machine, which is unpacked here and not installed.
cross_compile() {
	local triplet sysroot=$PWD/.cache/sysroot-$arch
	case $arch in
	arm64) triplet=aarch64-linux-gnu ;;
	amd64) triplet=x86_64-linux-gnu ;;
	*) echo "dist: GOARCH must be amd64 or arm64" >&2 && exit 2 ;;
	esac
	if ! command -v "$triplet-gcc" >/dev/null || ! command -v mmdebstrap >/dev/null; then
		echo "dist: install gcc-${triplet/_/-}, libc6-dev-$arch-cross and mmdebstrap" >&2
		exit 1
	fi
	if [ ! -d "$sysroot" ]; then
		mmdebstrap --quiet --variant=extract --architectures="$arch" --include=libseccomp-dev bookworm "$stage/sysroot"
		mkdir -p "${sysroot%/*}"
		mv "$stage/sysroot" "$sysroot"
	fi
	export CC=$triplet-gcc PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/$triplet/pkgconfig
}

# licences prints the terms of every module that is linked in.
licences() {
	echo "realm-shim and realm-init are linked statically with glibc and libseccomp (both LGPL-2.1), and can be built"
	echo "again with other versions of them from Realm's source. The Go modules' terms follow."
	CGO_ENABLED=1 go list -tags "$TAGS" -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/realmctl ./cmd/realmctl/realm-mcp ./cmd/realmctl/realm-image ./cmd/realm-shim ./cmd/realm-init |
		LC_ALL=C sort -u | while read -r module dir; do
		printf '\n==== %s ====\n\n' "$module"
		find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -print0 | LC_ALL=C sort -z | xargs -0r cat
	done
}

GOARCH='' CGO_ENABLED=0 go run -trimpath ./cmd/realmctl/internal/manual "$usr/share"
[ "$arch" = "$(go env GOHOSTARCH)" ] || cross_compile
make --no-print-directory build BIN="$usr/bin" VERSION="$VERSION"

install -m 644 hack/package/realm-shim.1 "$usr/share/man/man1"
gzip -9n "$usr"/share/man/man1/*.1
install -Dm 644 hack/package/apparmor "$usr/share/realm/apparmor/realm-shim"
install -Dm 644 -t "$usr/share/realm" spec/policy.schema.json
install -Dm 644 -t "$doc" README.md
install -Dm 644 -t "$doc/docs" docs/*.md docs/*.svg
install -m 644 LICENSE "$doc/copyright"
licences >"$doc/third-party-licences"

mkdir -p "$out"
name=realm-$version-linux-$arch
tar -C "$stage/root" --transform "s,^usr,$name," --sort=name --owner=0 --group=0 --numeric-owner --mtime "@$SOURCE_DATE_EPOCH" -c usr |
	gzip -9n >"$out/$name.tar.gz"

# Debian's zsh looks for a package's completions under another name.
mv "$usr/share/zsh/site-functions" "$usr/share/zsh/vendor-completions"
control=$stage/root/DEBIAN
install -Dm 755 -t "$control" hack/package/{postinst,prerm}
install -m 644 hack/package/triggers "$control"
(cd "$stage/root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum) >"$control/md5sums"
cat >"$control/control" <<END
Package: realm
Version: $version
Architecture: $arch
Maintainer: ${MAINTAINER:-The Realm authors}
Installed-Size: $(du -sk --apparent-size "$usr" | cut -f1)
Recommends: git, dbus-user-session
Section: devel
Priority: optional
Description: sandbox that gives a coding agent one folder and nothing else
 Commands run in a hardened container and file operations behind a guard. Both
 obey one policy and leave an audit trail. There is no daemon and no image.
END
deb=realm_${version}_$arch.deb
dpkg-deb --root-owner-group -Zxz --build "$stage/root" "$out/$deb" >/dev/null

cd "$out"
sha256sum realm*.tar.gz realm*.deb >SHA256SUMS
printf '%s\n' "$out/$name.tar.gz" "$out/$deb"
