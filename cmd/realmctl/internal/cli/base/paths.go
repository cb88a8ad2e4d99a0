package base

import (
	"os"
	"path/filepath"
	"unicode/utf8"

	"realm/spec"
)

// Subfolder returns the current folder relative to the workspace, or "." if
// it lies outside.
func Subfolder(workspace string) string {
	here, err := os.Getwd()
	if err != nil {
		return "."
	}
	if here = spec.Resolve(here); !spec.Within(here, workspace) {
		return "."
	}
	rel, _ := filepath.Rel(workspace, here)
	return rel
}

// ToolPath reads a path as a shell would. It does not clean it, since ".."
// after a link is not the name before it.
func ToolPath(given, workspace string) string {
	if !filepath.IsAbs(given) {
		if here := Subfolder(workspace); here != "." {
			return here + "/" + given
		}
		return given
	}
	// $PWD may reach the workspace through a link, which the shim does not follow.
	for i, r := range given + "/" {
		if r == '/' && i > 0 && spec.Resolve(given[:i]) == workspace {
			return workspace + given[i:]
		}
	}
	return given
}

// ToolPaths is ToolPath for several, and refuses one that is empty or not UTF-8.
func ToolPaths(given []string, workspace string) (paths []string, err error) {
	for _, path := range given {
		if path == "" {
			return nil, UsageError("a path is empty")
		}
		if path = ToolPath(path, workspace); !utf8.ValidString(path) {
			return nil, spec.Errorf(spec.SchemaInvalid, "the path %q is not UTF-8", path).WithHint("name its folder instead")
		}
		paths = append(paths, path)
	}
	return paths, nil
}
