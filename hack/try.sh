#!/bin/sh
# Shows the sandbox at work on a scratch folder, with a policy and state of its own.
set -eu
bin=$(cd "$(dirname "$0")/../bin" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/project" "$scratch/neighbour"
echo "my diary" >"$scratch/neighbour/notes.txt"
cd "$scratch/project"
printf '#include <stdio.h>\nint main(void) { puts("hello from the sandbox"); }\n' >hello.c

realm() {
	printf '\n$ realmctl run -- sh -c "%s"\n' "$1"
	"$bin/realmctl" --policy "$scratch/none.json" --state-dir "$scratch/state" run -- sh -c "$1"
}

if ! realm 'cc hello.c -o hello && ./hello'; then
	"$bin/realmctl" --policy "$scratch/none.json" --state-dir "$scratch/state" doctor
	exit 1
fi
echo "allowed: building and running in the workspace"
if realm 'cat ../neighbour/notes.txt'; then
	echo "the sandbox read a file outside its workspace" >&2
	exit 1
fi
echo "refused: the folder next door, which on the host holds \"$(cat ../neighbour/notes.txt)\""
