#!/bin/sh
# Regenerates the API's Go code. Needs protoc (Debian: protobuf-compiler); the
# plugins are built at the versions in go.mod.
set -eu
cd "$(dirname "$0")/.."
export GOBIN="$PWD/.cache/bin" PATH="$PWD/.cache/bin:$PATH"
go install google.golang.org/protobuf/cmd/protoc-gen-go github.com/containerd/ttrpc/cmd/protoc-gen-go-ttrpc
lite=github.com/aperturerobotics/protobuf-go-lite
go install "$lite/cmd/protoc-gen-go-lite@$(go list -m -f '{{.Version}}' $lite)"
protoc --go_out=. --go_opt=paths=source_relative --go-ttrpc_out=. --go-ttrpc_opt=paths=source_relative shim/api/v1/realm.proto
protoc --go-lite_out=. '--go-lite_opt=module=realm,features=marshal+unmarshal+size,Mshim/api/v1/realm.proto=realm/shim/internal/lite;lite' \
	shim/api/v1/realm.proto shim/internal/lite/envelope.proto
