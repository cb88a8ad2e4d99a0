package integration

import (
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

// installToolchains lays out programs as their installers do, each with a
// token where its tool keeps one, and puts them on the user's PATH.
func installToolchains(r *rig.Rig) (tokens []string) {
	const node = ".nvm/versions/node/v22.0.0"
	for path, script := range map[string]string{
		node + "/bin/node":              `cat "${0%/*}/../lib/version"`,
		".cargo/bin/rustup":             "true",
		".cargo/bin/cargo":              `cat "${RUSTUP_HOME:-$HOME/.rustup}/toolchains/stable/version"`,
		".pyenv/shims/python":           `exec "${0%/*}/../libexec/pyenv"`,
		".pyenv/libexec/pyenv":          `cat "${0%/*}/../version"`,
		"conda/bin/samtools":            `cat "${0%/*}/../share/version"`,
		".local/pipx/venvs/ruff/bin/rf": "echo pipx",
		"bin/deploy":                    "API_TOKEN=s3cret-word; echo deployed",
	} {
		rig.Must(r.T, os.Chmod(r.Write(r.Home+"/"+path, "#!/bin/sh\n"+script+"\n"), 0o755))
	}
	for path, text := range map[string]string{
		node + "/lib/version": "nvm", node + "/include/node/node.h": "", ".rustup/toolchains/stable/version": "rustup",
		".pyenv/version": "pyenv", ".pyenv/versions/3.13.0/lib/os.py": "", "conda/share/version": "conda", ".local/pipx/venvs/ruff/pyvenv.cfg": "",
	} {
		r.Write(r.Home+"/"+path, text+"\n")
	}
	for _, path := range []string{
		".npmrc", node + "/etc/npmrc", ".cargo/credentials.toml", "conda/.condarc", "conda/conda-meta/state",
		".local/share/keyrings/login", ".pyenv/versions/3.13.0/.pypirc", ".pyenv/versions/3.13.0/pip.conf",
	} {
		tokens = append(tokens, r.Write(r.Home+"/"+path, "index-url = https://me:s3cret@example.com/\n"))
	}
	r.Host(`mkdir -p ~/.local/bin && ln -s ~/.local/pipx/venvs/ruff/bin/rf ~/.local/bin`).OK()
	path := strings.ReplaceAll("~/"+node+"/bin:~/.cargo/bin:~/.pyenv/shims:~/conda/bin:~/.local/bin:~/bin:", "~", r.Home)
	r.Env[0] = "PATH=" + path + strings.TrimPrefix(r.Env[0], "PATH=")
	return tokens
}

func TestInitGrantsToolchainsWithoutTheirTokens(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		tokens := installToolchains(r)
		rig.Must(t, os.Remove(r.Policy))
		r.Ctl("init").OK().Says("granted node, read-only", "granted rustup", "granted pyenv", "granted conda", "RUSTUP_HOME=", "left out "+r.Home+"/bin")
		const all, want = "node; cargo; python; samtools; rf", "nvm\nrustup\npyenv\nconda\npipx"
		r.Host(all).Prints(want)
		r.Inside(all).Prints(want)
		r.Inside("deploy").Exits(127)
		for _, token := range tokens {
			r.Denied(`grep s3cret "$1"`, token)
		}
		r.Denied(`touch "$1"`, r.Home+"/.cargo/bin/planted")

		before := r.Read(r.Policy)
		r.Ctl("init", "--toolchains").OK()
		if after := r.Read(r.Policy); after != before {
			t.Errorf("a second search changed the policy from\n%s\nto\n%s", before, after)
		}
	})
}

func TestInitRefreshesToolchainsOnlyWhenAsked(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		installToolchains(r)
		data := r.Write(r.Base+"/data/set", "mine")
		r.SetPolicy(map[string]any{"mounts": []spec.Mount{{Source: data}}, "env": map[string]string{"MINE": "kept"}})
		r.Ctl("init").OK().Omits("node")
		r.Ctl("run", "--", "samtools").Exits(127)
		r.Ctl("init", "--toolchains").OK().Says("granted conda")
		r.Ctl("run", "--", "samtools").Prints("conda")

		r.Host("rm -r ~/conda").OK()
		r.Ctl("run", "--", "true").Refused(spec.SandboxStartFailed).Says("/conda/", "init --toolchains")
		r.Ctl("init", "--toolchains").OK().Says("dropped the mount of " + r.Home + "/conda/bin")
		r.Inside(`node; echo $MINE; cat "$1"`, data).Prints("nvm\nkept\nmine")
		r.Inside("echo $PATH").OK().Omits("conda")
	})
}

func TestGlobalInstallsGoToThePrivateHome(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		rig.Must(t, os.Remove(r.Policy))
		r.Ctl("init").OK()
		r.Write("greet/package.json", corpusFiles["greet/package.json"])
		r.Write("greet/cli.js", corpusFiles["greet/cli.js"])
		r.Ctl("run", "--", "npm", "install", "--global", "--offline", "--no-update-notifier", "./greet").OK()
		r.Ctl("run", "--", "greet").Prints("greetings")
		r.Host("greet").Exits(127)
	})
}

func TestCachesLastUntilPruned(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var report struct {
			Bytes int64
			Homes []struct {
				WorkspaceRoot string
				Live          bool
			}
		}
		r.Ctl("prune").Prints("freed 0.0 MiB")
		canary := r.Write(r.Base+"/outside/registry/canary", "kept")
		r.Inside(`set -e; cd; for dir in "$(go env GOCACHE)" "$(go env GOMODCACHE)/m" .npm; do mkdir -p "$dir"; head -c 1M /dev/urandom >"$dir/blob"; done
			chmod -R a-w go/pkg; mkdir .npm/shut; touch .npm/shut/f; chmod 0 .npm/shut
			echo login >.agent; ln -s "$1" .cargo; ln -s "$1" .ccache`, r.Base+"/outside").OK()
		const blobs = `find ~ -name blob 2>/dev/null | wc -l`

		r.Ctl("prune", "--json").OK().JSON(&report)
		if len(report.Homes) != 1 || !report.Homes[0].Live || report.Homes[0].WorkspaceRoot != r.Workspace || report.Bytes != 0 {
			t.Errorf("with a live session: %+v", report)
		}
		r.Ctl("down").OK()
		r.Ctl("prune", "--dry-run").OK().Says("would free 3.")
		r.Ctl("prune", "--workspace", r.Base).Prints("freed 0.0 MiB")
		r.Ctl("run", "--", "sh", "-c", blobs).Prints("3")

		r.Ctl("prune").OK().Says(r.Workspace, "freed 3.")
		r.Ctl("run", "--", "sh", "-c", blobs+"; cat ~/.agent").Prints("0\nlogin")
		r.Ctl("prune", "--home").OK()
		r.Ctl("run", "--", "sh", "-c", "ls -A ~").Prints("")
		if r.Read(canary) != "kept" || r.Exists(r.Home+"/.npm") {
			t.Error("a cache reached outside the private home")
		}
	})
}
