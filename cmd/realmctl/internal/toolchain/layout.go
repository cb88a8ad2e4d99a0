package toolchain

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"realm/spec"
)

// Tokens lie beside the programs: credentials.toml in cargo's home, etc/npmrc
// in Node's prefix, .condarc and pip.conf in conda's. So a layout names the
// parts that it needs, and leaves their parent out of the sandbox.

// recognise knows a toolchain by its files, so it may be installed anywhere.
func (h Host) recognise(dir string) *Toolchain {
	for _, layout := range []func(string) *Toolchain{h.rustup, h.userPrograms, h.goPrograms, pyenv, mise, h.asdf, installation} {
		if t := layout(dir); t != nil {
			return t
		}
	}
	return nil
}

func (h Host) inHome(path string) string { return filepath.Join(h.Getenv("HOME"), path) }

// rustup recognises Cargo's bin folder. It leaves CARGO_HOME unset, so that Cargo
// keeps its registry cache in the private home.
func (h Host) rustup(dir string) *Toolchain {
	home := cmp.Or(h.Getenv("RUSTUP_HOME"), h.inHome(".rustup"))
	if !has(dir, "rustup", "cargo") || !has(home, "toolchains") {
		return nil
	}
	return &Toolchain{Name: "rustup", Mounts: []string{dir, home}, Env: map[string]string{"RUSTUP_HOME": home}}
}

// goPrograms is where `go install` puts programs. Its parent holds sources.
func (h Host) goPrograms(dir string) *Toolchain {
	gopath, _, _ := strings.Cut(cmp.Or(h.Getenv("GOPATH"), h.inHome("go")), ":")
	if dir != filepath.Clean(cmp.Or(h.Getenv("GOBIN"), filepath.Join(gopath, "bin"))) {
		return nil
	}
	return &Toolchain{Name: "go programs", Mounts: []string{dir}}
}

// pyenv has shims, bin and its plugins' folders on PATH. pyenv.d is left out:
// its hook would fail every `pip install`, by rewriting the read-only shims.
func pyenv(dir string) *Toolchain {
	root := filepath.Dir(dir)
	if plugins := filepath.Dir(root); filepath.Base(plugins) == "plugins" {
		root = filepath.Dir(plugins)
	}
	if !has(root, "shims", "versions", "libexec/pyenv") {
		return nil
	}
	return &Toolchain{
		Name:   "pyenv",
		Mounts: below(root, "bin", "libexec", "plugins", "shims", "versions", "version"),
		Env:    map[string]string{"PYENV_ROOT": root},
	}
}

// asdf recognises asdf's shims. It mounts ~/.tool-versions too, which asdf finds as it
// looks in each folder above the project.
func (h Host) asdf(dir string) *Toolchain {
	data := filepath.Dir(dir)
	if filepath.Base(dir) != "shims" || !has(data, "installs", "plugins") {
		return nil
	}
	return &Toolchain{Name: "asdf", Mounts: append(below(data, parts...), below(h.Getenv("HOME"), ".tool-versions")...), Env: map[string]string{"ASDF_DATA_DIR": data}}
}

// uvPythons are those that uv has installed, which are on no PATH. Without them
// it would take each of its environments for broken, and delete it.
func (h Host) uvPythons(dir string) *Toolchain {
	pythons := cmp.Or(h.Getenv("UV_PYTHON_INSTALL_DIR"), cmp.Or(h.Getenv("XDG_DATA_HOME"), h.inHome(".local/share"))+"/uv/python")
	if !isProgram(dir+"/uv") || !isDir(pythons) {
		return nil
	}
	return &Toolchain{Name: "uv's Pythons", Mounts: []string{pythons}, Path: []string{}, Env: map[string]string{"UV_PYTHON_INSTALL_DIR": pythons}}
}

// mise's shims need its settings, whose [env] table is a usual place for
// secrets. So PATH names the installed tools, as `mise activate` would have it.
func mise(dir string) *Toolchain {
	if data, _, ok := strings.Cut(dir, "/mise/installs/"); ok {
		return &Toolchain{Name: "mise", Mounts: []string{data + "/mise/installs"}}
	}
	shims, _ := os.ReadDir(dir)
	if !strings.HasSuffix(dir, "/mise/shims") || len(shims) == 0 {
		return nil
	}
	binary, err := filepath.EvalSymlinks(filepath.Join(dir, shims[0].Name()))
	if err != nil || filepath.Base(binary) != "mise" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	ask := exec.CommandContext(ctx, binary, "bin-paths")
	// Run in a workspace, mise would obey a mise.toml that a command may have written.
	ask.Dir = "/"
	answer, err := ask.Output()
	if err != nil {
		return nil
	}
	installs := filepath.Join(filepath.Dir(dir), "installs")
	path := slices.DeleteFunc(strings.Split(string(answer), "\n"), func(bin string) bool { return !spec.Within(bin, installs) })
	return &Toolchain{Name: "mise", Mounts: below(filepath.Dir(dir), "installs"), Path: path}
}

// installation knows a prefix by what lies beside its bin folder.
func installation(dir string) *Toolchain {
	prefix := filepath.Dir(dir)
	parts := below(prefix, "bin", "lib", "lib64", "libexec", "include", "share")
	switch name := filepath.Base(dir); {
	case name != "bin" && name != "condabin":
	case has(prefix, "conda-meta"):
		return conda(prefix)
	case has(prefix, "bin/go", "pkg/tool"):
		return &Toolchain{Name: "go", Mounts: []string{prefix}}
	case has(prefix, "bin/node", "include/node"):
		return &Toolchain{Name: "node", Mounts: parts}
	case has(prefix, "bin/java", "release"):
		return &Toolchain{Name: "java", Mounts: []string{prefix}, Env: map[string]string{"JAVA_HOME": prefix}}
	case hasPython(prefix):
		return &Toolchain{Name: "python", Mounts: parts}
	}
	if rest, ok := strings.CutPrefix(dir, "/opt/"); ok {
		name, _, _ := strings.Cut(rest, "/")
		return &Toolchain{Name: "opt", Mounts: []string{"/opt/" + name}}
	}
	return nil
}

func hasPython(prefix string) bool {
	standardLibrary, _ := fs.Glob(os.DirFS(prefix), "lib/python3*/os.py")
	return len(standardLibrary) > 0
}

// conda's packages make folders of any name. Those left out hold channel URLs
// with their tokens, variables set for the environment, or other environments.
func conda(prefix string) *Toolchain {
	t := &Toolchain{Name: "conda"}
	entries, _ := os.ReadDir(prefix)
	for _, entry := range entries {
		private := slices.Contains([]string{"conda-meta", "condarc.d", "envs", "etc", "pkgs", "var"}, entry.Name())
		if path := filepath.Join(prefix, entry.Name()); isDir(path) && !private && entry.Name()[0] != '.' {
			t.Mounts = append(t.Mounts, path)
		}
	}
	return t
}

// userPrograms is ~/.local/bin, with what its links lead to. The rest of
// ~/.local holds keyrings, shell history and Realm's own state.
func (h Host) userPrograms(dir string) *Toolchain {
	base := h.inHome(".local")
	if dir != filepath.Join(base, "bin") {
		return nil
	}
	t := &Toolchain{Name: "user programs", Mounts: []string{dir}}
	// The scripts of `pip install --user` import from here.
	if packages, _ := fs.Glob(os.DirFS(base), "lib/python3*/site-packages"); len(packages) > 0 {
		t.Mounts = append(t.Mounts, below(base, packages...)...)
		t.Env = map[string]string{"PYTHONUSERBASE": base}
	}
	t.Mounts = append(t.Mounts, h.linkedFrom(dir)...)
	return t
}

// linkedFrom returns what the links in a folder of programs lead to.
func (h Host) linkedFrom(dir string) (mounts []string) {
	for _, link := range entriesOf(dir) {
		// Skip a link whose target may not be mounted, such as one into a project, and still grant the others.
		needs := h.linked(link)
		if !slices.ContainsFunc(needs, func(mount string) bool { return !isSystem(mount) && h.Admit(mount) != nil }) {
			mounts = append(mounts, needs...)
		}
	}
	return mounts
}

// linkTarget follows one link, and returns "" for any other file.
func linkTarget(link string) string {
	target, _ := os.Readlink(link)
	if target != "" && !filepath.IsAbs(target) {
		return filepath.Join(filepath.Dir(link), target)
	}
	return target
}

// linked returns what a program needs if it is a link, and otherwise nothing.
func (h Host) linked(link string) []string {
	target := linkTarget(link)
	if target == "" || !isProgram(link) {
		return nil
	}
	dir := filepath.Dir(target)
	prefix := filepath.Dir(dir)
	switch {
	case dir == filepath.Dir(link):
		return h.linked(target)
	case has(prefix, "pyvenv.cfg") && filepath.Base(link) != "python":
		// This is the venv of a pipx or uv tool, whose python is a further link to follow.
		return append(below(prefix, "bin", "lib", "lib64", "pyvenv.cfg"), h.linked(filepath.Join(dir, "python"))...)
	case filepath.Base(dir) == "versions":
		// A program that updates itself points its link at a new file in this folder, so mount the whole folder.
		return []string{dir}
	}
	if modules, _, ok := strings.Cut(target, "/node_modules/"); ok && (filepath.Base(modules) == "lib" || h.projectOf(modules) == "") {
		return []string{modules + "/node_modules"}
	}
	if t := installation(dir); t != nil {
		return t.Mounts
	}
	return []string{target}
}
