#!/bin/sh
# Regenerates the API's Go code. Needs protoc (Debian: protobuf-compiler); the
# plugins are built at the versions in go.mod.
set -eu
cd "$(dirname "$0")/.."
GOBIN="$PWD/.cache/bin" go install google.golang.org/protobuf/cmd/protoc-gen-go github.com/containerd/ttrpc/cmd/protoc-gen-go-ttrpc
PATH="$PWD/.cache/bin:$PATH" protoc --go_out=. --go_opt=paths=source_relative \
	--go-ttrpc_out=. --go-ttrpc_opt=paths=source_relative shim/api/v1/realm.proto
