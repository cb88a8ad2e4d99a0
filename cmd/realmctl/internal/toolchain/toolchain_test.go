package toolchain

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"realm/spec"
)

// lay makes each file as a program, or as a link if it reads "name -> target".
func lay(t *testing.T, home string, files ...string) {
	for _, file := range files {
		name, target, isLink := strings.Cut(file, " -> ")
		path := filepath.Join(home, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if isLink {
			err = errors.Join(err, os.Symlink(strings.Replace(target, "~", home, 1), path))
		} else {
			err = errors.Join(err, os.WriteFile(path, nil, 0o755))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func find(home, path string) Found { return hostAt(home, path).Find() }

func hostAt(home, path string) Host {
	env := map[string]string{"HOME": home, "PATH": strings.ReplaceAll(path, "~", home)}
	reserved := spec.Reserved{Policy: home + "/.config/realm/policy.json", StateDir: home + "/.local/state/realm", Home: home}
	return Host{
		Getenv: func(name string) string { return env[name] },
		Admit:  func(mount string) error { return reserved.CheckMount(mount, home+"/app") },
	}
}

func TestLayouts(t *testing.T) {
	cases := map[string]struct {
		files        []string
		path, mounts string
		skipped      int
	}{
		"nvm": {
			files: []string{"n/v22/bin/node", "n/v22/include/node/v8.h", "n/v22/lib/node_modules/npm/x", "n/v22/etc/npmrc"},
			path:  "~/n/v22/bin", mounts: "n/v22/bin n/v22/lib n/v22/include",
		},
		"pyenv": {
			files: []string{".pyenv/shims/python", ".pyenv/versions/3/bin/python", ".pyenv/libexec/pyenv", ".pyenv/plugins/v/shims/activate", ".pyenv/pyenv.d/x"},
			path:  "~/.pyenv/plugins/v/shims:~/.pyenv/shims", mounts: ".pyenv/libexec .pyenv/plugins .pyenv/shims .pyenv/versions",
		},
		"rustup": {
			files: []string{".cargo/bin/rustup", ".cargo/bin/cargo", ".cargo/credentials.toml", ".rustup/toolchains/stable/x"},
			path:  "~/.cargo/bin", mounts: ".cargo/bin .rustup",
		},
		"go": {
			files: []string{"sdk/go/bin/go", "sdk/go/pkg/tool/x", "go/bin/dlv", "go/src/private/x"},
			path:  "~/sdk/go/bin:~/go/bin", mounts: "sdk/go go/bin",
		},
		"conda": {
			files: []string{"c/bin/python", "c/condabin/conda", "c/ssl/cert.pem", "c/conda-meta/state", "c/etc/conda/x", "c/pkgs/urls.txt", "c/envs/other/x", "c/.condarc"},
			path:  "~/c/bin:~/c/condabin", mounts: "c/bin c/condabin c/ssl",
		},
		"mise": {
			files: []string{"mise/installs/jq/1/jq", "mise/installs/node/22/bin/node", "mise/config.toml"},
			path:  "~/mise/installs/jq/1:~/mise/installs/node/22/bin", mounts: "mise/installs",
		},
		"jdk": {files: []string{"jdk/bin/java", "jdk/release"}, path: "~/jdk/bin", mounts: "jdk"},
		"user programs": {
			files: []string{
				".local/bin/black -> ~/pipx/black/bin/black", "pipx/black/bin/black", "pipx/black/pyvenv.cfg", "pipx/black/pip.conf",
				"pipx/black/bin/python -> python3", "pipx/black/bin/python3 -> ~/uv/bin/python3", "uv/bin/python3", "uv/lib/python3.13/os.py",
				".local/bin/dangling -> ~/gone", ".local/bin/folder -> ~/pipx", ".local/bin/mine -> ~/app/tool", "app/tool",
				".local/bin/script -> ~/dotfiles/script", "dotfiles/script", "dotfiles/netrc", ".local/bin/sh -> /bin/sh",
				".local/bin/updates -> ../share/u/versions/1", ".local/share/u/versions/1", ".local/share/keyrings/x",
			},
			path: "~/.local/bin", mounts: ".local/bin pipx/black/bin pipx/black/pyvenv.cfg uv/bin uv/lib dotfiles/script .local/share/u/versions",
		},
		"unknown": {
			files: []string{"bin/deploy", "lib/private", ".next/bin/x", ".next/lib/x", ".next/login.json", ".next/.git/HEAD"},
			path:  "~/bin:~/.next/bin:~/absent:.::bin", mounts: "bin .next/bin .next/lib",
		},
		"asdf": {
			files: []string{".asdf/shims/node", ".asdf/installs/x", ".asdf/plugins/x", ".asdf/downloads/x", ".tool-versions"},
			path:  "~/.asdf/shims", mounts: ".asdf/shims .asdf/installs .asdf/plugins .tool-versions",
		},
		"the user's own names": {
			files: []string{"work/bin/x", "work/share/pay.csv", "work/tools/x", ".dotfiles/.git/HEAD", ".dotfiles/bin/x"},
			path:  "~/work/bin:~/.dotfiles/bin", mounts: "work/bin", skipped: 1,
		},
		"pnpm":                 {files: []string{"pnpm/pnpm", "pnpm/global/5/x", "pnpm/store/v10/x"}, path: "~/pnpm", mounts: "pnpm/global pnpm/pnpm"},
		"uv":                   {files: []string{".local/bin/uv", ".local/share/uv/python/c/x", ".local/share/uv/credentials/x"}, path: "~/.local/bin", mounts: ".local/share/uv/python .local/bin"},
		"another project":      {files: []string{"src/other/.git/HEAD", "src/other/bin/x"}, path: "~/src/other/bin", skipped: 1},
		"inside the workspace": {files: []string{"app/jdk/bin/java", "app/jdk/release"}, path: "~/app/jdk/bin", skipped: 1},
		"the home itself":      {files: []string{"bin/go", "pkg/tool/x"}, path: "~/bin", skipped: 1},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			lay(t, home, c.files...)
			found := find(home, c.path)
			if got := strings.ReplaceAll(strings.Join(found.Mounts(), " "), home+"/", ""); got != c.mounts {
				t.Errorf("mounts %q, want %q", got, c.mounts)
			}
			if len(found.Skipped) != c.skipped {
				t.Errorf("skipped %v, want %d", found.Skipped, c.skipped)
			}
		})
	}
}

func TestAFolderWithATokenIsLeftOut(t *testing.T) {
	for script, skipped := range map[string]int{"echo hello": 0, "export GH_TOKEN=ghp_k3J9xQ2mW7vB1nR5tY8cL4dF6gH0": 1} {
		home := t.TempDir()
		lay(t, home, "bin/deploy", "bin/conf/deploy")
		if err := os.WriteFile(home+"/bin/conf/deploy", []byte(script+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if found := find(home, "~/bin"); len(found.Skipped) != skipped || len(found.Mounts()) != 1-skipped {
			t.Errorf("%q: %+v", script, found)
		}
	}
}

func TestAVenvLeadsOnlyToAnInterpretersOwnFolders(t *testing.T) {
	for prefix, want := range map[string]string{"py": "py/bin py/lib", ".local": "", "absent": ""} {
		home := t.TempDir()
		lay(t, home, "app/v/pyvenv.cfg", "app/v/bin/python -> ~/"+prefix+"/bin/python", "absent/lib/python3.12/os.py")
		for _, dir := range []string{"py", ".local"} {
			lay(t, home, dir+"/bin/python", dir+"/lib/python3.12/os.py", dir+"/share/history", dir+"/data/x")
		}
		var mounts []string
		for _, need := range hostAt(home, "").Needs(home + "/app") {
			mounts = append(mounts, need.Mounts...)
		}
		if got := strings.ReplaceAll(strings.Join(mounts, " "), home+"/", ""); got != want {
			t.Errorf("a link into %s gives %q", prefix, got)
		}
	}
}

func TestPathKeepsTheUsersOrder(t *testing.T) {
	home := t.TempDir()
	lay(t, home, "a/bin/java", "a/release", "b/bin/java", "b/release", "bin/.git/HEAD", "bin/x")
	env := find(home, "~/a/bin:~/bin:/usr/bin:~/b/bin:~/a/bin/").Env()
	got := slices.DeleteFunc(filepath.SplitList(env["PATH"]), func(dir string) bool { return spec.Within(dir, spec.Home) })
	if want := []string{home + "/a/bin", "/usr/bin", home + "/b/bin", "/usr/local/sbin"}; !slices.Equal(got[:4], want) {
		t.Errorf("PATH is %q, want it to start with %q", got, want)
	}
	if env["JAVA_HOME"] != home+"/a" {
		t.Errorf("JAVA_HOME is %q, not the first on PATH", env["JAVA_HOME"])
	}
}
