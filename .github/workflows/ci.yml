name: ci

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: hack/setup.sh lint
      - run: make lint

  test:
    name: test (${{ matrix.as }})
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        as: [root, rootless]
    env:
      TARGET: ${{ (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') && 'test-long' || 'test' }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      # The tests run their binaries from scratch folders, which the packaged
      # AppArmor profile does not name.
      - name: Allow user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # hack/setup.sh installs Podman 5 with it.
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.as == 'root'
      - name: Test as root
        if: matrix.as == 'root'
        run: sudo env "PATH=$PATH" make "$TARGET"
      - name: Test as an ordinary user
        if: matrix.as == 'rootless'
        run: |
          # Limits need the user's own systemd.
          sudo loginctl enable-linger "$USER"
          sudo systemctl start "user@$UID.service"
          XDG_RUNTIME_DIR="/run/user/$UID" make "$TARGET"

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: hack/setup.sh build
      - run: make dist
      - name: Run from the package, with AppArmor's restriction on
        run: |
          sudo apt-get install -y ./dist/realm_*.deb
          cd "$(mktemp -d)"
          realmctl run -- true
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/
