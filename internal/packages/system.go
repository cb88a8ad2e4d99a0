package packages

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"realm/spec"
)

// System is what a session runs on.
type System struct {
	// Name is empty for the host's own.
	Name    string `json:"name,omitempty"`
	Release string `json:"release"`
}

// SystemOf describes the system of a policy, whose files are at root.
func SystemOf(policy *spec.Policy, root string) System {
	osRelease, _ := ReadIn(root, "/etc/os-release", 1<<20)
	fields := map[string]string{}
	for line := range strings.Lines(string(osRelease)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		fields[name] = strings.Trim(value, `"'`)
	}
	return System{Name: cmp.Or(policy.Image, policy.Rootfs), Release: strings.TrimSpace(fields["ID"] + " " + fields["VERSION_ID"])}
}

func (s System) String() string {
	return cmp.Or(s.Name, "the host") + " (" + cmp.Or(s.Release, "no known release") + ")"
}

// ReadIn reads a regular file of the system at root, following links as they lead there.
func ReadIn(root, unsafePath string, limit int64) ([]byte, error) {
	path, err := securejoin.SecureJoin(root, unsafePath)
	if err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("it has no %s of at most %d MiB", unsafePath, limit>>20)
	}
	return os.ReadFile(path)
}
