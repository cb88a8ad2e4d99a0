package spec

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// MaxPolicyBytes bounds a policy file.
const MaxPolicyBytes = 1 << 20

// LoadPolicy reads and checks the policy at path, which must be absolute. A
// missing file gives the defaults, with Missing set.
func LoadPolicy(path string) (*PolicyFile, error) {
	data, err := ReadPolicy(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &PolicyFile{Base: DefaultPolicy(), Path: path, Missing: true}, nil
	} else if err != nil {
		return nil, err
	}
	return CheckPolicy(path, data)
}

// ReadPolicy returns the text of a policy file that only the user or root
// could have written.
func ReadPolicy(path string) ([]byte, error) {
	unreadable := func(err error) error {
		return Errorf(PolicyDenied, "cannot read the policy: %w", err).WithHint("make it a readable file, or name another with --policy")
	}
	// O_NONBLOCK keeps a FIFO from hanging the open.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, unreadable(err)
	}
	switch owner := int(info.Sys().(*syscall.Stat_t).Uid); {
	case !info.Mode().IsRegular():
		return nil, unreadable(errors.New(path + " is not a regular file"))
	case owner != 0 && owner != os.Geteuid():
		return nil, Errorf(PolicyDenied, "the policy %s belongs to another user", path).WithHint("make it yours or root's with chown")
	case info.Mode()&0o022 != 0:
		return nil, Errorf(PolicyDenied, "others may write the policy %s", path).WithHint("run `chmod go-w` on it")
	case info.Size() > MaxPolicyBytes:
		return nil, Errorf(SchemaInvalid, "the policy %s is over the limit of 1 MiB", path).WithHint("check that --policy names the right file")
	}
	data, err := io.ReadAll(io.LimitReader(f, MaxPolicyBytes))
	if err != nil {
		return nil, unreadable(err)
	}
	return data, nil
}

// CheckPolicy judges data as the policy that is, or is about to be, at path.
func CheckPolicy(path string, data []byte) (*PolicyFile, error) {
	file, err := ParsePolicy(data)
	if err != nil {
		return nil, Errorf(SchemaInvalid, "%s: %s", path, Classify(err, SchemaInvalid).Reason).
			WithHint("correct the policy; `realmctl policy schema` prints its schema")
	}
	file.Path = path
	for _, policy := range append(slices.Collect(maps.Values(file.Workspaces)), file.Base) {
		for _, root := range policy.WorkspaceRoots {
			if Reaches(Resolve(root), path) {
				return nil, Errorf(PolicyDenied, "the policy %s lies within the workspace root %s, where a command could rewrite it", path, root).
					WithHint("narrow that root to your project folders, or move the policy")
			}
		}
	}
	return file, nil
}

// Resolve follows the links in an absolute path as far as it exists.
func Resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	path = filepath.Clean(path)
	return filepath.Join(Resolve(filepath.Dir(path)), filepath.Base(path))
}

// Reaches reports whether whoever may write below dir, which is free of links,
// decides what path holds: it lies there, or is named through something that does.
func Reaches(dir, path string) bool {
	const maxHops = 40
	pending := []string{path}
	for hops := 0; len(pending) > 0; hops++ {
		if hops > maxHops {
			return true
		}
		for p := filepath.Clean(pending[0]); p != "/"; p = filepath.Dir(p) {
			parent := Resolve(filepath.Dir(p))
			if Within(parent, dir) {
				return true
			}
			if target, err := os.Readlink(p); err == nil && filepath.IsAbs(target) {
				pending = append(pending, target)
			} else if err == nil {
				pending = append(pending, filepath.Join(parent, target))
			}
		}
		pending = pending[1:]
	}
	return Resolve(path) == dir
}

// For returns the policy of a workspace, whose path is free of links.
func (f *PolicyFile) For(workspace string) Policy {
	for _, path := range slices.Sorted(maps.Keys(f.Workspaces)) {
		if Resolve(path) == workspace {
			return f.Workspaces[path]
		}
	}
	return f.Base
}

// Grants reports whether the workspace lies in one of the roots.
func (p *Policy) Grants(workspace string) bool {
	return slices.ContainsFunc(p.WorkspaceRoots, func(root string) bool { return Within(workspace, Resolve(root)) })
}
