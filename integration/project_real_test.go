//go:build long

package integration

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"realm/integration/internal/rig"
)

// hack/projects.sh fills this folder.
func projectsDir() string { return rig.Repo + "/.cache/projects" }

// realProjects have a script that builds and tests each, and prints a line for each outcome.
var realProjects = map[string]struct {
	script string
	// atLeast is how many lines it must print.
	atLeast int
}{
	"vite":       {"npm ci >&2; npm run build >&2; ls dist; node hot-reload.mjs $1", 5},
	"minimist":   {"npm ci >&2; npx tape 'test/**/*.js'", 150},
	"simplejson": {"python3 -m venv --system-site-packages .venv; .venv/bin/python -m unittest discover -v 2>&1 | grep ' ok$\\|FAIL\\|ERROR'", 100},
	"toolz":      {"python3 -m pytest -v -p no:cacheprovider toolz/tests/test_itertoolz.py toolz/tests/test_functoolz.py | grep -o '^toolz.*ED'", 70},
	"cobra":      {"go vet . >&2; go test -v ./... | grep -o '^ *--- [A-Z]*: [^ ]*' | sort", 250},
	"fsnotify":   {"go test -v -short . | grep -o '^ *--- [A-Z]*: [^ ]*' | sort", 80},
	"jargs":      {"ant -Dsource-version=8 -Djdk-version=8 build | grep -o 'OK (.*\\|BUILD .*'", 2},
	"semver":     {"cargo test | grep '^test .* \\.\\.\\. ' | sort", 30},
	"strsim":     {"cargo test | grep '^test .* \\.\\.\\. ' | sort", 80},
	"lz4":        {"make -j2 CFLAGS=-O0 lz4 >&2; make -C tests CFLAGS=-O0 test-lz4-basic test-lz4-multiple test-lz4-sparse >log 2>&1; grep -a -e '---- test' log", 3},
}

// serveRegistries sets the user up for servers of the test's own, which have what the projects need.
func serveRegistries(r *rig.Rig) {
	tarballs := map[string]string{}
	for _, name := range []string{"vite", "minimist"} {
		var lock struct {
			Packages map[string]struct{ Resolved, Integrity string }
		}
		rig.Must(r.T, json.Unmarshal([]byte(r.Read(projectsDir()+"/"+name+"/package-lock.json")), &lock))
		for _, p := range lock.Packages {
			sum, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(p.Integrity, "sha512-"))
			if at, err := url.Parse(p.Resolved); err == nil && len(sum) > 2 {
				tarballs[at.Path] = fmt.Sprintf("%s/npm/_cacache/content-v2/sha512/%x/%x/%x", projectsDir(), sum[:1], sum[1:2], sum[2:])
			}
		}
	}
	npm := newLocalSite(r, false, http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) { http.ServeFile(w, in, tarballs[in.URL.Path]) }))
	modules := newLocalSite(r, false, http.FileServer(http.Dir(projectsDir()+"/go/cache/download")))
	r.Write(r.Home+"/.npmrc", fmt.Sprintf("registry=http://localhost:%d/\nreplace-registry-host=always\naudit=false\nupdate-notifier=false\n", npm.port))
	r.Write(r.Home+"/.config/go/env", fmt.Sprintf("GOPROXY=http://127.0.0.1:%d\nGOSUMDB=off\n", modules.port))
	r.Write(r.Home+"/.config/pip/pip.conf", fmt.Sprintf("[global]\nindex-url = http://localhost:%d/\n", npm.port))
	r.Write(r.Home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'debian'\n[source.debian]\ndirectory = '/usr/share/cargo/registry'\n")
	// The other managers would name hosts that are not the test's.
	r.Host(`mkdir ~/.asked; for p in node npm go; do ln -s "$(command -v $p)" ~/.asked/; done`).OK()
}

// copyProject runs as the tests' own user, since the rig's may be unable to read the checkout.
func copyProject(r *rig.Rig, name, to string) {
	r.Run(exec.Command("sh", "-ec", `cp -r "$1"/. "$2"; chown -R "$3" "$2"`, "sh", projectsDir()+"/"+name, to, fmt.Sprint(r.UID, ":", r.GID))).OK()
}

func userWithProject(t *testing.T, uid int, name string) *rig.Rig {
	r := rig.New(t, uid)
	moveHome(r)
	copyProject(r, name, r.Workspace)
	r.Write(".env", "VITE_PAGE_SIZE=25\nAPI_TOKEN=hunter2\n")
	serveRegistries(r)
	return r
}

func initAndAllowPackages(r *rig.Rig) {
	initAnew(r)
	r.Host(`PATH=~/.asked "$1"/realmctl allow --save --packages`, rig.Bin).OK()
}

func TestRealProjectsPassOnTheFirstTry(t *testing.T) {
	var port atomic.Int32
	port.Store(25170)
	for name, project := range realProjects {
		t.Run(name, func(t *testing.T) {
			run := func(on func(string, ...string) rig.Result) string {
				return on("set -e; "+project.script, fmt.Sprint(port.Add(1))).OK().Text()
			}
			want := run(userWithProject(t, rig.Ordinary(), name).Host)
			if strings.Count(want, "\n")+1 < project.atLeast || strings.Contains(want, "FAIL") || strings.Contains(want, "not ok") {
				t.Fatalf("outside, it gives:\n%s", want)
			}
			rig.Each(t, func(t *testing.T, user *rig.Rig) {
				r := userWithProject(t, user.UID, name)
				initAndAllowPackages(r)
				if got := run(r.Inside); got != want {
					t.Error(r.Host(`diff "$1" "$2"`, r.Write(r.Home+"/outside", want), r.Write(r.Home+"/inside", got)).Stdout)
				}
			})
		})
	}
}

func TestProgramsThatNeedEtcStart(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		initAnew(r)
		r.Inside(`python3 -c 'import matplotlib.pyplot as p; p.plot([1]); p.savefig("a.png")' && ocamlfind printconf destdir`).OK()
		r.Inside("chromium --headless --no-sandbox --dump-dom 'data:text/html,<script>document.write(6*7)</script>'").OK().Says("42")
	})
}

func TestPnpmWorksOnWhatTheHostInstalled(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		moveHome(r)
		copyProject(r, "pnpm", r.Mkdir(r.Home+"/.local/lib/node_modules/pnpm"))
		putOnPath(r, r.Home+"/.local/bin")
		r.Host(`mkdir ~/.local/bin; ln -s ../lib/node_modules/pnpm/bin/pnpm.cjs ~/.local/bin/pnpm; echo '{}' > package.json; echo update-notifier=false > .npmrc
			for p in a b; do mkdir package; echo "{\"name\": \"$p\", \"version\": \"1.0.0\"}" > package/package.json; echo "console.log('$p')" > package/index.js
			tar czf $p.tgz package; rm -r package; done; pnpm add --offline ./a.tgz; touch node_modules/kept`).OK()
		const store = "cd ~/.local/share/pnpm/store; find . -type f | sort | xargs cat | cksum"
		before := r.Host(store).OK().Text()
		initAnew(r)
		r.Inside(`pnpm install --offline && pnpm add --offline ./b.tgz && echo '// patched' >> node_modules/a/index.js`).OK()
		r.Inside(`node -e 'require("a"); require("b")'; ls node_modules/kept`).Prints("a\nb\nnode_modules/kept")
		r.Host(store).Prints(before)
		r.Host("pnpm install --offline && ls -A . node_modules").OK().Says("kept").Omits(".pnpm-store")
	})
}

func TestUvWorksOnWhatTheHostInstalled(t *testing.T) {
	uv, err := os.ReadFile(rig.Repo + "/.cache/uv/bin/uv")
	rig.Must(t, err)
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		writeProgram(r, r.Home+"/.local/bin/uv", string(uv))
		putOnPath(r, r.Home+"/.local/bin")
		r.Write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\n")
		r.Host(`v=$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())'); p=~/.local/share/uv/python/cpython-$(python3 -V | cut -c8-)-linux-$(uname -m)-gnu
			mkdir -p $p/bin $p/lib; cp /usr/bin/python$v $p/bin; ln -s python$v $p/bin/python3; ln -s /usr/lib/python$v $p/lib`).OK()
		initAnew(r).Says("uv's Pythons")
		r.Host("uv sync --offline --python ~/.local/share/uv/python/*/bin/python3; touch .venv/kept").OK()
		r.Inside("uv run --offline python -c 'import sys; print(sys.base_prefix)'; ls .venv/kept").OK().Says("uv/python/cpython", "kept")
		r.Host("uv run --offline ls .venv/kept").OK()
	})
}
