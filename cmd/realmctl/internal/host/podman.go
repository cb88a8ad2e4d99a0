package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"realm/spec"
)

const podmanHeader = "# Written by `realmctl host install podman`.\n"

// podman gets a file of its own, with one key. Podman merges tables across
// files but replaces lists, so a list here would undo the user's.
func podman() Host {
	ours := func(old []byte) error {
		if old != nil && !bytes.HasPrefix(old, []byte(podmanHeader)) {
			return errors.New("it is not Realm's drop-in")
		}
		return nil
	}
	return Host{
		Name: "podman", file: podmanDropIn, public: true,
		install: func(old []byte, p Paths) ([]byte, error) {
			// JSON's strings and arrays are TOML's too.
			paths, _ := json.Marshal([]string{shimOf(p)})
			return fmt.Appendf(nil, "%s[engine.runtimes]\nrealm = %s\n", podmanHeader, paths), ours(old)
		},
		uninstall: func(old []byte) ([]byte, error) { return nil, ours(old) },
		command:   func(p Paths) []string { return []string{shimOf(p)} },
		advice: func(p Paths, _ string) string {
			return "Podman's default runtime is unchanged. Choose Realm with:\n\n    podman --runtime realm" + runtimeFlags(p) + " run IMAGE"
		},
	}
}

// podmanDropIn is system-wide for root, whose own folder Podman 4 does not read.
// A Podman built for another prefix, as conda-forge's 5 is, does not read /etc.
func podmanDropIn(p Paths) string {
	const name = "containers/containers.conf.d/50-realm.conf"
	binary, err := exec.LookPath("podman")
	if os.Geteuid() == 0 && (err != nil || spec.Within(spec.Resolve(binary), "/usr")) {
		return "/etc/" + name
	}
	return under("XDG_CONFIG_HOME", ".config", name)(p)
}

// shimOf looks where realmctl itself does: beside it, then on PATH.
func shimOf(p Paths) string {
	beside := filepath.Join(filepath.Dir(p.Realmctl), "realm-shim")
	if _, err := os.Stat(beside); err != nil {
		if found, err := exec.LookPath("realm-shim"); err == nil {
			return found
		}
	}
	return beside
}

// runtimeFlags names the places that the runtime would not find by itself. A
// runtime's entry holds no arguments, and Podman 4 passes on HOME but not
// XDG_CONFIG_HOME or XDG_STATE_HOME.
func runtimeFlags(p Paths) (flags string) {
	if p.Policy != filepath.Join(p.Home, ".config/realm/policy.json") {
		flags += " --runtime-flag " + shellWord("policy="+p.Policy)
	}
	if p.StateDir != filepath.Join(p.Home, ".local/state/realm") {
		flags += " --runtime-flag " + shellWord("state-dir="+p.StateDir)
	}
	return flags
}

// CheckPodman judges Podman's runtime entry, if there is one.
func CheckPodman(ctx context.Context, p Paths) []spec.Check {
	file := podmanDropIn(p)
	data, err := read(file)
	if data == nil && err == nil {
		return nil
	}
	finding := func(status, detail, fix string) []spec.Check {
		return []spec.Check{{Name: "podman", Status: status, Detail: detail, Fix: fix}}
	}
	const reinstall = "run `realmctl host install podman`"
	var conf struct {
		Engine struct{ Runtimes map[string][]string }
	}
	if err != nil || toml.Unmarshal(data, &conf) != nil || len(conf.Engine.Runtimes["realm"]) == 0 {
		return finding(spec.CheckFail, file+" does not name the runtime", "remove it, then "+reinstall)
	}
	shim := conf.Engine.Runtimes["realm"][0]
	version, err := exec.CommandContext(ctx, shim, "--version").Output()
	_, missing := exec.LookPath("podman")
	switch {
	case err != nil:
		return finding(spec.CheckFail, fmt.Sprintf("%s names %s, which does not run", file, shim), reinstall)
	case strings.TrimSpace(string(version)) != "realm-shim "+spec.Version():
		return finding(spec.CheckWarn, fmt.Sprintf("%s is not of version %s", shim, spec.Version()), reinstall)
	case missing != nil:
		return finding(spec.CheckWarn, "podman is not on PATH", "install it, or run `realmctl host uninstall podman`")
	case os.Getenv("CONTAINERS_CONF") != "":
		return finding(spec.CheckWarn, "CONTAINERS_CONF is set, so Podman ignores "+file, "unset it, or copy the entry into that file")
	case runtimeFlags(p) != "":
		return finding(spec.CheckWarn, "the runtime would not find this policy or state folder by itself", "run `podman --runtime realm"+runtimeFlags(p)+"`")
	}
	return finding(spec.CheckOK, "`podman --runtime realm` runs "+shim, "")
}
