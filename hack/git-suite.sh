#!/bin/sh
# Fills a folder with git's own tests, from Debian's source of the installed git,
# and builds the helper that they need: hack/git-suite.sh FOLDER
set -eu
suite=$(realpath -m "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$(dirname "$0")/debian-source.sh" "$work" git

cd "$work/git"
options="CFLAGS=-O0 NO_CURL=1 NO_EXPAT=1 NO_GETTEXT=1 NO_OPENSSL=1 NO_TCLTK=1 NO_PYTHON=1"
# shellcheck disable=SC2086
make -s -j"$(nproc)" $options t/helper/test-tool t/helper/test-fake-ssh GIT-BUILD-OPTIONS >/dev/null
make -s -C templates >/dev/null
find t -name '*.o' -delete
rm -rf "$suite" && mkdir -p "$suite"
cp -r --parents GIT-BUILD-OPTIONS COPYING README.md templates/blt t "$suite"
chmod -R a+rX "$suite"
