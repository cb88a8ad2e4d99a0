#!/bin/bash
# Fuzzes each parser, given the build tags and a time for each. Go keeps an
# input that fails under testdata/fuzz, where `make test` runs it from then on.
set -euo pipefail
cd "$(dirname "$0")/.."
grep -r --include='*_test.go' --exclude-dir=node_modules -oP '^func \KFuzz\w+' . | while IFS=: read -r file name; do
	echo "$name in $(dirname "$file")"
	go test -trimpath -tags "$1" -run '^$' -fuzz "^$name\$" -fuzztime "$2" "$(dirname "$file")" | tail -n 20
done
