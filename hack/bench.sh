#!/bin/bash
# Runs the benchmarks, given the build tags and perhaps a pattern of names.
# Each counts its own rounds and prints its own table.
set -euo pipefail
cd "$(dirname "$0")/.."
go test -trimpath -tags "$1" -run '^$' -bench "${2:-.}" -benchtime 1x -timeout 120m -v ./integration |
	grep --line-buffered -vE '^(Benchmark|goos|goarch|pkg|PASS)'
