#!/bin/bash
# Runs every test, given the build tags, and counts a skipped one as a failure.
set -euo pipefail
cd "$(dirname "$0")/.."
log=$(mktemp)
trap 'rm -f "$log"' EXIT

run() {
	go test -trimpath -tags "$tags" -count=1 -timeout "$([ -n "${REALM_LONG:-}" ] && echo 120m || echo 22m)" -v "$@" 2>&1 |
		tee -a "$log" | grep --line-buffered -vE '^(=== |\?|PASS$| +--- PASS)'
}

tags=$1
# The tests of container engines and of a full disk make mounts and users, as only root can.
[ "$(id -u)" = 0 ] || tags+=,unprivileged
status=0
mapfile -t units < <(go list -tags "$tags" ./... | grep -v '^realm/integration')
# The integration tests mostly wait, which leaves time to compile for the race detector.
run -race -p 1 "${units[@]}" &
run ./integration || status=1
wait $! || status=1
if grep -E -- '--- (SKIP|FAIL)' "$log"; then
	status=1
fi
exit $status
