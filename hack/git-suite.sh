#!/bin/sh
# Fills a folder with git's own tests, from Debian's source of the installed git,
# and builds the helper that they need: hack/git-suite.sh FOLDER
set -eu
suite=$(realpath -m "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/sources" "$work/lists/partial" "$work/git"
cd "$work"

# Apt gets the system's repositories as sources here, which leaves its own lists alone.
for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
	[ ! -f "$list" ] || sed -e 's/^deb /deb-src /' -e 's/^Types:.*/Types: deb-src/' "$list" >"sources/${list##*/}"
done
set -- -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/sources" -o Dir::State::Lists="$work/lists" \
	-o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)"
# Another vendor's repository may have no sources.
apt-get "$@" update || true
apt-get "$@" source --download-only git
tar -xf git_*.orig.tar.xz -C git --strip-components=1

cd git
options="CFLAGS=-O0 NO_CURL=1 NO_EXPAT=1 NO_GETTEXT=1 NO_OPENSSL=1 NO_TCLTK=1 NO_PYTHON=1"
# shellcheck disable=SC2086
make -s -j"$(nproc)" $options t/helper/test-tool t/helper/test-fake-ssh GIT-BUILD-OPTIONS >/dev/null
make -s -C templates >/dev/null
find t -name '*.o' -delete
rm -rf "$suite" && mkdir -p "$suite"
cp -r --parents GIT-BUILD-OPTIONS COPYING README.md templates/blt t "$suite"
chmod -R a+rX "$suite"
