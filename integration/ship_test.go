//go:build long

package integration

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// inRepo runs a script in the checkout, as whoever runs the tests.
func inRepo(t *testing.T, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = rig.Repo
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// doTheMainJob goes from no policy to a guarded build, with only the programs in bin.
func doTheMainJob(r *rig.Rig, bin string) {
	r.T.Helper()
	defer func(path string) { r.Env[0] = path }(r.Env[0])
	r.Env[0] = strings.Replace(r.Env[0], rig.Bin, bin, 1)
	r.Host("command -v realmctl").Prints(bin + "/realmctl")
	rig.Must(r.T, os.Remove(r.Policy))
	r.Write(".env", "TOKEN=s3cret")
	r.Ctl("init").OK()
	r.Feed("int main(void) { return 42; }", "write", "main.c").OK()
	r.Inside("cc main.c && ./a.out").Exits(42)
	r.Inside("cat .env").OK().Says("TOKEN=").Omits("s3cret")
	r.Denied(`touch "$1"`, r.Home+"/outside")
	r.Ctl("down").OK()
}

func TestShippedPackages(t *testing.T) {
	packager := rig.New(t, os.Geteuid())
	dist := packager.Base + "/dist"
	inRepo(t, `make -s dist DIST="$1" && cd "$1" && sha256sum -c SHA256SUMS`, dist)

	t.Run("tarball", func(t *testing.T) {
		r := rig.New(t, rig.Ordinary())
		r.Host(`mkdir -p ~/.local && tar xzf "$1"/*.tar.gz -C ~/.local --strip-components=1`, dist).OK()
		doTheMainJob(r, r.Home+"/.local/bin")
		r.Host("man -M ~/.local/share/man realmctl-exec realm-shim").OK().Says("--timeout", "OCI runtime")
		r.Host(`bash -c '. ~/.local/share/bash-completion/completions/realmctl; complete -p realmctl'`).OK()
		r.Host(`cd ~/.local/share && test -s zsh/site-functions/_realmctl && test -s fish/vendor_completions.d/realmctl.fish`).OK()
	})

	t.Run("deb", func(t *testing.T) {
		r := rig.New(t, rig.Ordinary())
		root := r.Base + "/system"
		dpkg := func(args string) {
			r.Host(`dpkg --root "$1" --log /dev/null --force-not-root --force-script-chrootless `+args, root, dist).OK()
		}
		r.Mkdir(root + "/var/lib/dpkg/updates")
		r.Write(root+"/var/lib/dpkg/status", "")
		r.Write(root+"/etc/apparmor.d/abi/3.0", "")
		hasProfile := func() bool { return r.Exists(root + "/etc/apparmor.d/realm-shim") }
		dpkg(`--install "$2"/*.deb`)
		if hasProfile() {
			t.Error("AppArmor 3 was given a profile that it cannot parse")
		}
		r.Write(root+"/etc/apparmor.d/abi/4.0", "")
		dpkg(`--install "$2"/*.deb`)
		if !hasProfile() {
			t.Error("AppArmor 4 was given no profile")
		}
		doTheMainJob(r, root+"/usr/bin")
		dpkg("--remove realm")
		if hasProfile() || r.Exists(root+"/usr/bin/realmctl") {
			t.Error("the removal left files behind")
		}
	})

	// Debian 12's parser is too old for Ubuntu 24.04's syntax. Running a newer
	// one also shows a real distribution as a rootfs.
	t.Run("apparmor", func(t *testing.T) {
		rootfs := packager.Base + "/trixie"
		inRepo(t, `mmdebstrap --quiet --variant=extract --include=apparmor,base-files,dash,coreutils trixie "$1"`, rootfs)
		r := rig.New(t, rig.Ordinary())
		r.SetPolicy(map[string]any{"rootfs": rootfs})
		r.Host(`dpkg-deb -x "$1"/*.deb . && cp usr/share/realm/apparmor/realm-shim profile && sed s/userns/usernz/ profile >misspelt`, dist).OK()
		const compile = `apparmor_parser --skip-kernel-load --skip-cache --kernel-features /etc/apparmor.d/abi/4.0 --stdout "$1" >compiled`
		r.Inside(compile+" && test -s compiled", "profile").OK()
		r.Inside(compile, "misspelt").Fails().Says("syntax error")
	})

	t.Run("reproducible", func(t *testing.T) {
		inRepo(t, `make -s dist DIST="$1.again" && cmp "$1/SHA256SUMS" "$1.again/SHA256SUMS"`, dist)
	})
}

func TestInstallFromAClone(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	// The user may not be able to read the checkout or the module cache, so
	// they get a copy of one, and the other's downloads as a module proxy.
	inRepo(t, `git clone -q --bare --no-hardlinks . "$1/realm.git"
		go mod download
		go mod download -json | sed -n 's/^\t"\(Info\|GoMod\|Zip\)": "\(.*\)",$/\2/p' | while read -r file; do
			install -Dm 644 "$file" "$1/proxy/${file#*/cache/download/}"
		done
		chown -R --reference="$1" "$1"`, r.Base)
	install := r.Command("sh", "-ec", `git clone -q "file://$0/realm.git" ~/realm; make -s -C ~/realm install PREFIX="$HOME/.local"; rm -rf ~/realm`, r.Base)
	install.Env = append(install.Env, "GOPROXY=file://"+r.Base+"/proxy")
	r.Run(install).OK()
	doTheMainJob(r, r.Home+"/.local/bin")
}

func TestCrossCompilesForArm64(t *testing.T) {
	dist := t.TempDir()
	inRepo(t, `GOARCH=arm64 make -s dist DIST="$1" && dpkg-deb -x "$1"/*_arm64.deb "$1/root"`, dist)
	for _, name := range []string{"realmctl", "realm-shim"} {
		f, err := elf.Open(filepath.Join(dist, "root/usr/bin", name))
		rig.Must(t, err)
		if f.Machine != elf.EM_AARCH64 || f.Section(".interp") != nil {
			t.Errorf("%s is for %v, or is not static", name, f.Machine)
		}
		f.Close()
	}
}

func TestWorkflowsPassActionlint(t *testing.T) {
	inRepo(t, "go run github.com/rhysd/actionlint/cmd/actionlint@v1.7.12")
}
