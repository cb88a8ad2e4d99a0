PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

# Without seccomp the shim refuses to start a sandbox. The others keep CRIU out
# and let it link statically, so that it runs on any root file system.
TAGS := seccomp,runc_nocriu,netgo,osusergo
# realm-init is handed its filter compiled, and starts sooner without the library.
INIT_TAGS := runc_nocriu,netgo,osusergo
GO_FLAGS := -trimpath -tags $(TAGS)
LD_FLAGS := -s -w -X realm/spec.version=$(VERSION)
BIN ?= bin

.PHONY: build try test test-vm test-long fuzz bench lint dist install uninstall clean

build:
	CGO_ENABLED=0 go build $(GO_FLAGS) -ldflags '$(LD_FLAGS)' -o $(BIN)/realmctl ./cmd/realmctl
	CGO_ENABLED=0 go build $(GO_FLAGS) -ldflags '$(LD_FLAGS)' -o $(BIN)/realm-mcp ./cmd/realmctl/realm-mcp
	CGO_ENABLED=0 go build $(GO_FLAGS) -ldflags '$(LD_FLAGS)' -o $(BIN)/realm-image ./cmd/realmctl/realm-image
	CGO_ENABLED=1 go build $(GO_FLAGS) -ldflags '$(LD_FLAGS) -linkmode external -extldflags -static' -o $(BIN)/realm-shim ./cmd/realm-shim
	CGO_ENABLED=1 go build -trimpath -tags $(INIT_TAGS) -ldflags '$(LD_FLAGS) -linkmode external -extldflags -static' -o $(BIN)/realm-init ./cmd/realm-init

try:
	hack/setup.sh build
	$(MAKE) build
	hack/try.sh

test:
	hack/setup.sh test
	$(MAKE) build
	hack/test.sh $(TAGS)

test-vm:
	hack/setup.sh vm
	$(MAKE) build
	hack/vm/run.sh

test-long: test-vm
	hack/setup.sh long
	REALM_LONG=1 hack/test.sh $(TAGS),long

FUZZTIME ?= 1m
fuzz:
	hack/fuzz.sh $(TAGS) $(FUZZTIME)

bench:
	hack/setup.sh bench
	$(MAKE) build
	hack/bench.sh $(TAGS) '$(BENCH)'

# Nothing cached may come from another checkout, which may be gone. The linter keeps its findings
# under absolute paths, so its cache is here. With -trimpath, Go would share cgo's output, which
# names its sources by absolute path too.
lint:
	go vet -tags $(TAGS),long ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/.cache/lint-findings" PATH="$(CURDIR)/.cache/lint/bin:$$PATH" golangci-lint run
	integration/peers/omp/node_modules/.bin/tsc -p integration/peers/omp

dist:
	VERSION='$(VERSION)' TAGS=$(TAGS) hack/dist.sh

install: build
	install -d $(DESTDIR)$(PREFIX)/bin
	install -m 755 $(BIN)/realm* $(DESTDIR)$(PREFIX)/bin

uninstall:
	rm -f $(addprefix $(DESTDIR)$(PREFIX)/bin/,realmctl realm-shim realm-init realm-mcp realm-image)

clean:
	rm -rf bin dist
