version: "2"

run:
  build-tags: [seccomp, runc_nocriu, netgo, osusergo, long]

linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, revive, unconvert]
  settings:
    errcheck:
      exclude-functions:
        - (io.Closer).Close
        - (*os.File).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - golang.org/x/sys/unix.Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    revive:
      enable-default-rules: true
      rules:
        # A loop that drains a stream has no body.
        - { name: empty-block, disabled: true }
        - { name: unused-parameter, arguments: [{ allow-regex: "^(_|t$)" }] }
    misspell:
      ignore-rules: [cancelled, catalogue]
    depguard:
      # The table of imports in docs/architecture.md.
      rules:
        spec:
          files: ["${base-path}/spec/**"]
          deny:
            - { pkg: realm/hostfs, desc: spec imports nothing of ours }
            - { pkg: realm/sandbox, desc: spec imports nothing of ours }
            - { pkg: realm/shim, desc: spec imports nothing of ours }
        hostfs:
          files: ["${base-path}/hostfs/**"]
          deny:
            - { pkg: realm/sandbox, desc: hostfs imports only spec and internal }
            - { pkg: realm/shim, desc: hostfs imports only spec and internal }
        sandbox:
          files: ["${base-path}/sandbox/**"]
          deny:
            - { pkg: realm/hostfs, desc: sandbox imports only spec and internal }
            - { pkg: realm/shim, desc: sandbox imports only spec and internal }
        libcontainer:
          files: ["!${base-path}/sandbox/**"]
          deny:
            - { pkg: github.com/opencontainers/runc, desc: libcontainer belongs to sandbox }
        images:
          files: ["!$test", "!**/realm-image/**", "!**/internal/pull/**", "!**/imagetest/**", "!${base-path}/integration/**"]
          deny:
            - { pkg: github.com/google/go-containerregistry, desc: it is slow to start and belongs to realm-image }
            - { pkg: realm/cmd/realmctl/internal/pull, desc: it is slow to start and belongs to realm-image }
        client:
          files: ["${base-path}/cmd/realmctl/**", "${base-path}/shim/client/**"]
          deny:
            - { pkg: realm/hostfs, desc: clients go through the shim }
            - { pkg: realm/sandbox, desc: clients go through the shim }
            - { pkg: realm/shim$, desc: clients use shim/client }
        ttrpc:
          files: ["!$test", "!${base-path}/shim/api/**"]
          deny:
            - { pkg: realm/shim/api, desc: the ttrpc and protobuf libraries are slow to start; use shim/internal/lite }
  exclusions:
    presets: [std-error-handling]

issues:
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [realm]
