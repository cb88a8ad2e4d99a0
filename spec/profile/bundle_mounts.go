package profile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"realm/spec"
)

// IsBind goes by the options as well as the type, as libcontainer does.
func IsBind(m specs.Mount) bool {
	return m.Type == "bind" || slices.Contains(m.Options, "bind") || slices.Contains(m.Options, "rbind")
}

// IsReadOnly reports whether any option asks for it; hardening then drops those that disagree.
func IsReadOnly(m specs.Mount) bool {
	return slices.Contains(m.Options, "ro") || slices.Contains(m.Options, "rro")
}

// loosening holds the options that hardenMount decides for itself.
var loosening = []string{
	"rw", "rrw", "ro", "rro", "suid", "rsuid", "dev", "rdev",
	"shared", "rshared", "slave", "rslave", "private", "rprivate", "unbindable", "runbindable",
}

func hardenMounts(given []specs.Mount, h Hardening) []specs.Mount {
	var all []specs.Mount
	for _, m := range given {
		all = append(all, hardenMount(m, h.Limits.MemoryBytes))
	}
	for _, scratch := range Scratch(h.Limits.MemoryBytes) {
		if !slices.ContainsFunc(all, func(m specs.Mount) bool { return m.Destination == scratch.Destination }) {
			// Images keep folders there that their programs expect.
			scratch.Options = append(scratch.Options, "tmpcopyup")
			all = append(all, scratch)
		}
	}
	for _, b := range h.Own {
		all = append(all, bind(b, Identity{}))
	}
	if len(h.Own) > 0 {
		all = append(all, tmpfs(Shadow, 64<<10, "ro", "mode=000"))
	}
	slices.SortStableFunc(all, func(a, b specs.Mount) int {
		return strings.Count(a.Destination, "/") - strings.Count(b.Destination, "/")
	})
	return all
}

func hardenMount(m specs.Mount, memory int64) specs.Mount {
	readOnly := IsReadOnly(m) || m.Destination == "/dev" || slices.Contains([]string{"sysfs", "cgroup", "cgroup2"}, m.Type)
	m.Options = slices.DeleteFunc(slices.Clone(m.Options), func(o string) bool { return slices.Contains(loosening, o) })
	m.Options = append(m.Options, "rprivate", "nosuid")
	if m.Destination != "/dev" && m.Type != "devpts" {
		m.Options = append(m.Options, "nodev")
	}
	if readOnly {
		m.Options = append(m.Options, "ro")
	}
	switch {
	case IsBind(m):
		m.Options = append(m.Options, "rnosuid", "rnodev")
		if readOnly {
			m.Options = append(m.Options, "rro")
		}
	case m.Type == "tmpfs" && !slices.ContainsFunc(m.Options, func(o string) bool { return strings.HasPrefix(o, "size=") }):
		size := fmt.Sprintf("size=%d", memory/16)
		for _, scratch := range Scratch(memory) {
			if scratch.Destination == m.Destination {
				size = scratch.Options[len(scratch.Options)-1]
			}
		}
		m.Options = append(m.Options, size)
	}
	return m
}

// KernelPath reports whether a path inside is one whose content the profile
// decides, so that no host file may be bound there.
func KernelPath(path string) bool {
	return path == "/" || path == "/dev" || spec.Within(path, "/proc") || spec.Within(path, "/sys") || spec.Within(path, spec.OwnDir)
}
