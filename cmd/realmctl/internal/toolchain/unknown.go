package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/internal/redact"
	"realm/spec"
)

// This file grants a folder on PATH whose layout is none of those known.

// parts are where installers put programs and what they load. Settings, logins
// and caches lie beside them, under other names.
var parts = []string{
	"bin", "shims", "lib", "lib64", "libexec", "include", "share", "boot", "conf/logging",
	"versions", "version", "installs", "plugins", "tools", "toolchains", "Cellar", "opt", "pyvenv.cfg",
}

// unknown returns what a folder of programs needs, or why it is left out.
func (h Host) unknown(dir string) (*Toolchain, string) {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) == nil && fs.Type == unix.V9FS_MAGIC {
		return nil, "it is on a drive of Windows, whose programs do not run inside"
	}
	if project := h.projectOf(dir); project != "" {
		return nil, "it is part of " + project + ", which may be another project"
	}
	prefix, t := dir, &Toolchain{Mounts: []string{dir}}
	switch parent, name := filepath.Dir(dir), filepath.Base(dir); {
	case has(dir, "store") && !isProgram(dir+"/store"):
		// pnpm keeps every package of every project beside its programs.
		t.Mounts = slices.DeleteFunc(entriesOf(dir), func(path string) bool { return filepath.Base(path) == "store" })
	case (name == "bin" || name == "shims") && h.isOwnFolder(parent):
		prefix, t.Mounts = parent, below(parent, parts...)
	}
	programs := slices.DeleteFunc(entriesOf(dir), func(path string) bool { return !isProgram(path) })
	if len(programs) == 0 {
		return nil, "it holds no program"
	}
	for _, program := range programs {
		if _, script := readScript(program); redact.InScript(script) {
			return nil, fmt.Sprintf("%s holds what looks like a token", program)
		}
	}
	t.Name, t.Mounts = strings.TrimPrefix(filepath.Base(prefix), "."), append(t.Mounts, h.linkedFrom(dir)...)
	return t, ""
}

// isOwnFolder is false of a folder that many programs share, whose lib or share may hold anything.
func (h Host) isOwnFolder(dir string) bool {
	home := spec.Resolve(h.Getenv("HOME"))
	return !spec.Within(home, spec.Resolve(dir)) && !slices.Contains([]string{".local", ".config", ".cache"}, filepath.Base(dir))
}

// projectOf returns the checkout that holds dir. Version managers are installed
// by cloning too, but into hidden folders.
func (h Host) projectOf(dir string) string {
	for home := spec.Resolve(h.Getenv("HOME")); !spec.Within(home, spec.Resolve(dir)); dir = filepath.Dir(dir) {
		if has(dir, ".git") && !strings.Contains(dir, "/.") {
			return dir
		}
	}
	return ""
}

func entriesOf(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths
}
