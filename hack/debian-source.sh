#!/bin/sh
# Unpacks the upstream source of Debian packages, each into FOLDER/NAME: hack/debian-source.sh FOLDER NAME...
set -eu
into=$(realpath -m "$1")
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/sources" "$work/lists/partial"
cd "$work"

# Apt gets the system's repositories as sources here, which leaves its own lists alone.
for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
	[ ! -f "$list" ] || sed -e 's/^deb /deb-src /' -e 's/^Types:.*/Types: deb-src/' "$list" >"sources/${list##*/}"
done
apt() {
	apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/sources" -o Dir::State::Lists="$work/lists" \
		-o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" "$@"
}
# Another vendor's repository may have no sources.
apt update || true
apt source --download-only "$@"
for name; do
	mkdir -p "$into/$name"
	for archive in "$name"_*.orig.tar.*z*; do
		[ "${archive%.asc}" != "$archive" ] || tar -xf "$archive" -C "$into/$name" --strip-components=1 --no-same-owner
	done
done
