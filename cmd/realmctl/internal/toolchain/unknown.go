package toolchain

import (
	"bytes"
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

// Installers put programs and what they load in these. Settings, logins and
// caches lie beside them, under other names.
var (
	libraries = []string{"bin", "lib", "lib64", "libexec", "include", "boot", "conf/logging", "pyvenv.cfg"}
	// parts adds names that the user might also give to folders of their own. So it is
	// used only in a hidden folder or outside the home, where an installer chose them.
	parts = append([]string{"shims", "share", "versions", "version", "installs", "plugins", "tools", "toolchains", "Cellar", "opt"}, libraries...)
)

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
		if prefix, t.Mounts = parent, below(parent, parts...); spec.Within(spec.Resolve(parent), spec.Resolve(h.Getenv("HOME"))) && !h.isHidden(parent) {
			t.Mounts = below(parent, append(libraries, name)...)
		}
	}
	if !slices.ContainsFunc(entriesOf(dir), isProgram) {
		return nil, "it holds no program"
	}
	if file := findToken(dir, 2); file != "" {
		return nil, fmt.Sprintf("%s holds what looks like a token", file)
	}
	t.Name, t.Mounts = strings.TrimPrefix(filepath.Base(prefix), "."), append(t.Mounts, h.linkedFrom(dir)...)
	return t, ""
}

// findToken looks through the short texts in a folder of programs, which may be the user's own scripts and their settings.
func findToken(dir string, depth int) string {
	const maxBytes = 64 << 10
	for _, path := range entriesOf(dir) {
		switch info, err := os.Stat(path); {
		case err != nil:
		case info.IsDir() && depth > 1 && !slices.Contains([]string{"store", "cache", "node_modules"}, info.Name()):
			if found := findToken(path, depth-1); found != "" {
				return found
			}
		case info.Mode().IsRegular() && info.Size() <= maxBytes:
			if text, _ := os.ReadFile(path); !bytes.Contains(text, []byte{0}) && redact.InScript(string(text)) {
				return path
			}
		}
	}
	return ""
}

func (h Host) isHidden(dir string) bool {
	return strings.Contains(strings.TrimPrefix(spec.Resolve(dir), spec.Resolve(h.Getenv("HOME"))), "/.") && !strings.Contains(dir, "dotfiles")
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
		if has(dir, ".git") && !h.isHidden(dir) {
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
