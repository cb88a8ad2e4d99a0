package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"realm/internal/dotenv"
	"realm/shim/client"
	"realm/spec"
)

// misses gathers what works in a project on the host, and would not inside.
type misses struct {
	workspace string
	policy    *spec.Policy
	checks    []spec.Check
}

func checkProject(target client.Target, policy *spec.Policy) []spec.Check {
	m, reserved := misses{workspace: target.Workspace, policy: policy}, spec.Reserve(target.Policy, target.StateDir)
	m.grants(reserved)
	m.envFiles()
	m.services()
	if len(m.checks) == 0 {
		return []spec.Check{finding("project", nil, "nothing that it is known to need is missing")}
	}
	return m.checks
}

func (m *misses) add(fix, format string, args ...any) {
	m.checks = append(m.checks, spec.Check{Name: "project", Status: spec.CheckWarn, Detail: fmt.Sprintf(format, args...), Fix: fix})
}

func (m *misses) lacks(paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		return !slices.Contains(m.policy.ProjectMounts, path) && !slices.ContainsFunc(m.policy.Mounts, func(mount spec.Mount) bool { return spec.Within(path, mount.Inside()) })
	})
}

func (m *misses) grants(reserved spec.Reserved) {
	p := examineProject(reserved, m.workspace, m.policy)
	if p.GitDirRefused != "" {
		m.add("if it is this project's, name it as gitDir in the policy", "git would not work: %s", p.GitDirRefused)
	} else if p.GitDir != m.policy.GitDir && p.GitDir != "" {
		m.add("run `realmctl init`", "git would not find %s", p.GitDir)
	}
	for _, need := range p.Needs {
		if m.lacks(need.Mounts) {
			m.add("run `realmctl init`", "it would miss %s", need.For)
		}
	}
	// An image has toolchains of its own.
	if m.policy.Image != "" {
		return
	}
	found := UserHost(reserved, m.workspace).Find()
	for _, t := range found.Toolchains {
		if m.lacks(t.Mounts) {
			m.add("run `realmctl init --toolchains`", "it would miss %s, which is on your PATH", t.Name)
		}
	}
	for _, s := range found.Skipped {
		if !spec.Within(s.Path, m.workspace) && !strings.HasPrefix(s.Path, "/mnt/") && m.lacks([]string{s.Path}) && !isEmpty(s.Path) {
			m.add("if it is needed, `realmctl allow --save --mount` it, and add it to PATH in the policy's env", "it would miss %s: %s", s.Path, s.Reason)
		}
	}
}

func isEmpty(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) == 0
}

// envFiles looks only at the top, where programs load them from.
func (m *misses) envFiles() {
	entries, _ := os.ReadDir(m.workspace)
	rules := spec.NewRules(m.policy)
	for _, entry := range entries {
		name := entry.Name()
		info, err := os.Stat(filepath.Join(m.workspace, name))
		if err != nil || !info.Mode().IsRegular() || !strings.HasPrefix(name, ".env") {
			continue
		}
		switch v := rules.Credential(name, false, func() []byte { return nil }); {
		case !v.Denied || v.Key != "":
		case m.policy.EnvFiles != spec.EnvStandIn:
			m.add(`set "envFiles": "standIn" in the policy`, "a program that loads %s would be denied", name)
		case info.Size() > dotenv.MaxBytes:
			m.add("move its large values to other files", "%s is over %d KiB, and so has no stand-in", name, dotenv.MaxBytes>>10)
		default:
			text, _ := os.ReadFile(filepath.Join(m.workspace, name))
			m.standIn(name, dotenv.StandIn(string(text), m.policy))
		}
	}
}

func (m *misses) standIn(name string, file dotenv.File) {
	if names := file.Names(dotenv.Replaced); len(names) > 0 {
		m.add("list one that is no secret in envPass, or lend a key with secrets", "%s would have stand-ins for %.200s", name, strings.Join(names, ", "))
	}
	for _, v := range file.Variables {
		if port, err := strconv.Atoi(v.LocalPort()); err == nil && !slices.Contains(m.policy.HostPorts, port) {
			m.add(fmt.Sprintf("if that server runs outside, `realmctl allow --save --host-port %d`", port), "%s in %s names port %d of localhost, which inside is the sandbox's own", v.Name, name, port)
		}
	}
}

func (m *misses) services() {
	first := func(names ...string) string {
		names = slices.DeleteFunc(names, func(name string) bool { return IsGone(filepath.Join(m.workspace, name)) })
		return append(names, "")[0]
	}
	manifest := first("package.json", "pyproject.toml", "requirements.txt", "go.mod", "Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts", "Gemfile")
	if manifest != "" && len(m.policy.EgressAllow)+len(m.policy.HostPorts) == 0 {
		m.add("run `realmctl allow --save --packages`", "the packages of %s could not be fetched", manifest)
	}
	if compose := first("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"); compose != "" {
		m.add("start them outside, and `realmctl allow --save --host-port` each one's port", "the containers of %s cannot be started inside", compose)
	}
}
