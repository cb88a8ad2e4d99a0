#!/bin/bash
# Runs the benchmarks, given the build tags and perhaps a pattern of names. Each
# counts its own rounds and prints its own table. With no pattern, or "goals" for
# just the benchmarks that it shows, the manual's chart is drawn again.
set -euo pipefail
cd "$(dirname "$0")/.."
log=$(mktemp)
trap 'rm -f "$log"' EXIT
pattern=${2:-.}
[ "$pattern" != goals ] || pattern='WarmExec|ColdRun|HeldConnection|MCP|IdleSession'
go test -trimpath -tags "$1" -run '^$' -bench "$pattern" -benchtime 1x -timeout 120m -v ./integration |
	tee "$log" | grep --line-buffered -vE '^(Benchmark|goos|goarch|pkg|PASS)'
if [ "${2:-goals}" = goals ]; then
	go run ./integration/internal/chart <"$log" >docs/performance.svg
fi
