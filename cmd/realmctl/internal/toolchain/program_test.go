package toolchain

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"realm/spec"
)

func TestProgramIsFoundHoweverItWasInstalled(t *testing.T) {
	const node = "#!/usr/bin/env node\n"
	nvm := []string{"n/bin/node", "n/include/node/v8.h", "n/etc/npmrc"}
	cases := map[string]struct {
		files   []string
		scripts map[string]string
		// path is the user's PATH, and the rest is what is wanted.
		path, program, mounts, bin string
	}{
		"npm under nvm": {
			files: append(nvm, "n/bin/a -> ../lib/node_modules/@x/a/cli.js"), scripts: map[string]string{"n/lib/node_modules/@x/a/cli.js": node},
			path: "~/n/bin", program: "n/lib/node_modules/@x/a/cli.js", mounts: "n/bin n/lib n/include", bin: "n/bin",
		},
		"an installer that keeps versions": {
			files:   []string{".local/share/a/versions/2", ".local/bin/a -> ~/.local/share/a/versions/2"},
			program: ".local/share/a/versions/2", mounts: ".local/share/a/versions/2",
		},
		"a release with helpers": {
			files:   []string{".a/releases/2/bin/a", ".a/releases/2/helpers/rg", ".a/current -> releases/2", ".a/auth.json", ".local/bin/a -> ~/.a/current/bin/a"},
			program: ".a/releases/2/bin/a", mounts: ".a/releases/2",
		},
		"its own folder, off PATH": {files: []string{".a/bin/a", ".a/auth.json"}, program: ".a/bin/a", mounts: ".a/bin/a"},
		"pnpm": {
			files: nvm, path: "~/pnpm:~/n/bin",
			scripts: map[string]string{
				"pnpm/a": "#!/bin/sh\nexec \"$basedir/node\"  \"$basedir/5/.pnpm/a@1/node_modules/a/cli.js\" \"$@\"\n", "pnpm/5/.pnpm/a@1/node_modules/a/cli.js": node,
			},
			program: "pnpm/5/.pnpm/a@1/node_modules/a/cli.js", mounts: "pnpm/5/.pnpm n/bin n/include", bin: "n/bin",
		},
		"a wrapper that holds a key": {
			files: []string{"real/a"}, scripts: map[string]string{"bin/a": "#!/usr/bin/env bash\nKEY=secret exec $HOME/real/a \"$@\"\n"},
			path: "~/bin", program: "real/a", mounts: "real/a",
		},
		"a version manager": {
			files: []string{".asdf/shims/a", ".asdf/installs/a/1/a"}, scripts: map[string]string{".asdf/bin/asdf": "#!/bin/sh\necho ~/.asdf/installs/a/1/$2\n"},
			path: "~/.asdf/shims", program: ".asdf/installs/a/1/a", mounts: ".asdf/installs/a/1/a",
		},
		"uv": {
			files:   []string{"t/pyvenv.cfg", "t/lib/x", "t/bin/python -> ~/py/bin/python3", "py/bin/python3", "py/lib/python3.13/os.py", ".local/bin/a -> ~/t/bin/a"},
			scripts: map[string]string{"t/bin/a": "#!~/t/bin/python\n"}, program: "t/bin/a", mounts: "t/bin t/lib t/pyvenv.cfg py/bin py/lib",
		},
		"homebrew": {
			files: []string{"brew/Cellar/a/1/bin/a", "brew/etc/x", "brew/lib/x", "brew/bin/a -> ../Cellar/a/1/bin/a"},
			path:  "~/brew/bin", program: "brew/Cellar/a/1/bin/a", mounts: "brew/Cellar brew/lib",
		},
		"a link that a command could have planted": {files: []string{"private/tool", "app/bin/a -> ~/private/tool"}, path: "~/app/bin", program: "private/tool"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			lay(t, home, c.files...)
			for file, text := range c.scripts {
				lay(t, home, file)
				if err := os.WriteFile(home+"/"+file, []byte(strings.ReplaceAll(text, "~", home)), 0); err != nil {
					t.Fatal(err)
				}
			}
			p, err := findProgram(home, c.path)
			short := strings.NewReplacer(home+"/", "").Replace
			got, want := []string{short(p.Path), short(strings.Join(p.Mounts, " ")), short(p.Bin)}, []string{c.program, c.mounts, c.bin}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("got %q (%v), want %q", got, err, want)
			}
		})
	}
}

func findProgram(home, path string) (Program, error) {
	return hostAt(home, path).Program("a", func(path string) bool { return spec.Reaches(home+"/app", path) })
}

func TestProgramThatCannotRunIsRefused(t *testing.T) {
	for want, script := range map[string]string{
		"nowhere is not installed": "#!/usr/bin/env nowhere\n",
		"leads back to itself":     "#!/bin/sh\nexec \"$basedir/a\" \"$@\"\n",
		"state folder":             "#!/bin/sh\nexec \"$HOME/.local/state/realm/a\" \"$@\"\n",
	} {
		home := t.TempDir()
		lay(t, home, "bin/a", ".local/state/realm/a")
		if err := os.WriteFile(home+"/bin/a", []byte(script), 0); err != nil {
			t.Fatal(err)
		}
		if _, err := findProgram(home, "~/bin"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestScriptWithAKeyIsNeverMounted(t *testing.T) {
	const key, passedOver = "#!/bin/sh\nexport GEMINI_API_KEY=made-up; ", "runs real/a"
	for script, want := range map[string]string{
		key + `exec ~/real/a $@`: passedOver,
		key + `exec /usr/bin/env -u X "$HOME"/real/a "${@}" 2>&1 # a`: passedOver,
		key + "exec node --no-warnings \\\n ~/real/a \"$@\"; exit":    passedOver,
		key + `exec ~/real/a --model x "$@"`:                          "adds arguments",
		key + `exec ~/real/a "$@" --model x`:                          "adds arguments",
		key + `exec ~/real/a --server ~/n/bin/node "$@"`:              "adds arguments",
		key + `exec node ~/real/cli.js "$@"`:                          "cli.js is not executable",
		key + `exec /usr/bin/env -u X "$@"`:                           "looks like a key",
		key + `exec "$REAL" "$@"`:                                     "looks like a key",
		"#!/bin/sh\n" + strings.Repeat("#\n", 20_000) + key:           "looks like a key",
		"#!/usr/bin/env node\nprocess.env.API_KEY = 'made-up'":        "looks like a key",

		"#!/usr/bin/env node\nprocess.env.API_KEY = fromKeyring()":  "runs bin/a",
		"#!/bin/sh\nAPI_KEY=$(pass a) MAX_TOKENS=4096\nmain \"$@\"": "runs bin/a",
	} {
		home := t.TempDir()
		lay(t, home, "bin/a", "real/a", "n/bin/node")
		if err := errors.Join(os.WriteFile(home+"/bin/a", []byte(script), 0), os.WriteFile(home+"/real/cli.js", nil, 0o644)); err != nil {
			t.Fatal(err)
		}
		p, err := findProgram(home, "~/bin:~/n/bin")
		got := "runs " + strings.TrimPrefix(p.Path, home+"/")
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || want == passedOver && len(p.Mounts) != 1 {
			t.Errorf("%.100q: %s with %q, want %q", script, got, p.Mounts, want)
		}
	}
}

func TestWrapperWithAKeyIsNotMountedWithItsFolder(t *testing.T) {
	for value, refused := range map[string]bool{"made-up": true, "$OTHER": false} {
		home := t.TempDir()
		lay(t, home, "n/bin/a", "n/bin/real", "n/bin/node", "n/include/node/v8.h")
		if err := os.WriteFile(home+"/n/bin/a", []byte("#!/bin/sh\nAPI_KEY="+value+` exec ~/n/bin/real "$@"`), 0); err != nil {
			t.Fatal(err)
		}
		if _, err := findProgram(home, "~/n/bin"); (err != nil) != refused {
			t.Errorf("with %s: %v", value, err)
		}
	}
}
