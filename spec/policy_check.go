package spec

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// The smallest limits leave room for the supervisor and a shell. The largest
// are the kernel's own, or keep arithmetic on the value from overflowing.
const (
	minPids, maxPids     = 64, 1 << 22
	minMemory, maxMemory = 64 << 20, 1 << 50
	minCPUs, maxCPUs     = 0.01, 8192
	maxDurationMs        = 365 * 24 * 3600 * 1000
)

// check holds the rules that Go's types cannot express.
func (p *Policy) check() error {
	if p.Mode != Advisory && p.Mode != FailClosed {
		return invalid("mode", `must be "advisory" or "fail-closed"`)
	}
	return cmp.Or(
		checkPath("rootfs", cmp.Or(p.Rootfs, "/")),
		p.checkImage(),
		checkPath("gitDir", cmp.Or(p.GitDir, "/")),
		each("workspaceRoots", p.WorkspaceRoots, checkPath),
		each("credentialAllow", p.CredentialAllow, checkGlob),
		each("credentialDeny", p.CredentialDeny, checkGlob),
		p.EnvFiles.check(),
		each("envPass", p.EnvPass, checkNameGlob),
		each("protectAllow", p.ProtectAllow, checkGlob),
		each("protect", p.Protect, checkGlob),
		p.WriteGate.check(),
		each("egressAllow", p.EgressAllow, checkEgress),
		p.checkSecrets(),
		each("hostPorts", p.HostPorts, checkPort),
		each("git", p.Git, checkGit),
		each("mounts", p.Mounts, checkMount),
		each("projectMounts", p.ProjectMounts, checkProjectMount),
		checkEnv("env", p.Env),
		p.checkAgents(),
		p.Checkpoints.check(),
		checkRange("limits.pids", p.Limits.Pids, minPids, maxPids),
		checkRange("limits.memoryBytes", p.Limits.MemoryBytes, minMemory, maxMemory),
		checkRange("limits.cpus", p.Limits.CPUs, minCPUs, maxCPUs),
		checkRange("toolQueueMs", p.ToolQueueMs, 0, maxDurationMs),
		checkRange("startupBudgetMs", p.StartupBudgetMs, 1, maxDurationMs),
		checkRange("idleTimeoutMs", p.IdleTimeoutMs, 1, maxDurationMs),
	)
}

func each[T any](key string, items []T, check func(key string, item T) error) error {
	for i, item := range items {
		if err := check(fmt.Sprintf("%s[%d]", key, i), item); err != nil {
			return err
		}
	}
	return nil
}

func checkRange[T int | int64 | float64](key string, v, low, high T) error {
	if v < low || v > high {
		return invalid(key, fmt.Sprintf("must be from %v to %v", low, high))
	}
	return nil
}

func checkPort(key string, port int) error { return checkRange(key, port, 1, 65535) }

func checkPath(key, path string) error {
	if !filepath.IsAbs(path) || strings.ContainsRune(path, 0) {
		return invalid(key, "must be an absolute path (~ and $HOME are not expanded)")
	}
	return nil
}

func checkGlob(key, glob string) error {
	if glob == "" || !doublestar.ValidatePattern(glob) {
		return invalid(key, "must be a glob such as config/*.json or **/secrets/")
	}
	return nil
}

func checkMount(key string, m Mount) error {
	target := cmp.Or(m.Target, m.Source)
	if err := cmp.Or(checkPath(key+".source", m.Source), checkPath(key+".target", target)); err != nil {
		return err
	}
	if reservedInside(filepath.Clean(target)) {
		return invalid(key, "would cover a folder that the sandbox itself provides; set another target")
	}
	return nil
}

func checkProjectMount(key, path string) error {
	if reservedInside(filepath.Clean(path)) {
		return invalid(key, "would cover a folder that the sandbox itself provides")
	}
	return checkPath(key, path)
}

// reservedInside reports whether a mount at path would replace part of the
// profile.
func reservedInside(path string) bool {
	for _, tree := range []string{"/proc", "/sys", "/dev", OwnDir} {
		if Within(path, tree) && !Within(filepath.Dir(path), "/dev/shm") {
			return true
		}
	}
	return slices.Contains([]string{"/", "/usr", "/etc", "/tmp", "/run"}, path)
}

func checkEnv(key string, env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return invalid(key, "has a name that is empty or holds = or NUL")
		}
		if strings.ContainsRune(env[name], 0) {
			return invalid(key+"."+name, "must not hold NUL")
		}
	}
	return nil
}

// OwnDir holds Realm's own files inside a container.
const OwnDir = "/.realm"

// Within reports whether path is dir or lies below it, comparing whole
// segments. Both must be clean and absolute.
func Within(path, dir string) bool {
	return path == dir || dir == "/" || strings.HasPrefix(path, dir+"/")
}
