#!/bin/sh
# Has a released build write one of everything that Realm stores, for the tests
# that later builds must open: hack/fixture.sh BIN_FOLDER ARCHIVE
set -eu
PATH=$(realpath "$1"):/usr/bin:/bin
archive=$(realpath -m "$2")
HOME=/tmp/realm-fixture
export PATH HOME
unset XDG_CONFIG_HOME XDG_STATE_HOME
mkdir "$HOME" "$HOME/project"
trap 'realmctl down; rm -rf "$HOME"' EXIT
cd "$HOME/project"

echo one >text
yes large | head -c 300000 >large
mkdir folder && echo kept >folder/file && ln -s text link
realmctl init >/dev/null
realmctl exec -- sh -c 'echo two >text; echo mine >~/note'
realmctl checkpoint good >/dev/null
realmctl exec -- sh -c 'rm -r folder link large'
echo host >by-host
realmctl exec -- sh -c 'echo wrong >text'
realmctl undo >/dev/null
realmctl exec -- sh -c 'echo three >text; echo planted >.envrc'
realmctl history --json >"$HOME/history.json"
realmctl audit --json >"$HOME/audit.json"
# A killed shim leaves its record behind.
kill -KILL "$(realmctl status --json | sed -n 's/.*"shimPid": *\([0-9]*\).*/\1/p')"
sleep 1
tar -C "$HOME" --exclude='*/realm/run' --owner=0 --group=0 --numeric-owner --sort=name -czf "$archive" .
realmctl prune >/dev/null
