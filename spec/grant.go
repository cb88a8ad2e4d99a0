package spec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"
)

// Reserved names the host paths that no sandbox may be given. All are absolute.
type Reserved struct {
	Policy, StateDir string
	// Home is empty if the user has none.
	Home string
}

// Reserve names the policy, the state folder and the user's home.
func Reserve(policy, stateDir string) Reserved {
	r := Reserved{Policy: policy, StateDir: stateDir}
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		r.Home = home
	}
	return r
}

// CheckWorkspace refuses a folder that no policy can make a workspace.
func (r Reserved) CheckWorkspace(workspace string) error {
	var problem string
	switch {
	case !utf8.ValidString(workspace):
		return Errorf(WorkspaceInvalid, "%q cannot be a workspace: its path is not UTF-8, so no policy could name it", workspace).WithHint("rename the folder")
	case reservedInside(workspace):
		problem = "is a system folder"
	case r.Home != "" && Within(Resolve(r.Home), workspace):
		problem = "is or holds the home folder"
	case Reaches(workspace, r.Policy):
		problem = "holds the policy"
	case r.overlapsState(workspace):
		problem = "overlaps Realm's state folder"
	default:
		return nil
	}
	return Errorf(PolicyDenied, "%s cannot be a workspace: it %s", workspace, problem).WithHint("go to a project's own folder, or name one with --workspace")
}

func (r Reserved) overlapsState(dir string) bool {
	return Reaches(dir, r.StateDir) || Within(dir, Resolve(r.StateDir))
}

// Admit returns the policy under which a workspace runs, with the source of
// each mount resolved and its git folder among the mounts, or says why it may
// not run.
func (r Reserved) Admit(file *PolicyFile, workspace string) (Policy, error) {
	if err := r.CheckWorkspace(workspace); err != nil {
		return Policy{}, err
	}
	policy := file.For(workspace)
	if !policy.Grants(workspace) {
		return Policy{}, Errorf(PolicyDenied, "%s is not within any of the policy's workspaceRoots", workspace).
			WithHint("run `realmctl init` there to add it to %s", file.Path)
	}
	writable := writableIn(&policy, workspace)
	var git []Mount
	if policy.GitDir != "" {
		policy.GitDir = filepath.Clean(policy.GitDir)
		git = gitMounts(policy.GitDir)
		writable = append(writable, git[0].Source)
		err := CheckGitDir(policy.GitDir)
		if problem := r.checkMount(git[0].Source, git[0], writable); err == nil && problem != "" {
			err = errors.New("it " + problem)
		}
		if err != nil {
			return Policy{}, Errorf(PolicyDenied, "cannot mount gitDir: %w", err).WithHint("run `realmctl init` there again, or remove gitDir from %s", file.Path)
		}
	}
	if rootfs := policy.Rootfs; rootfs != "" {
		policy.Rootfs = Resolve(rootfs)
		if problem := r.checkMount(rootfs, Mount{Source: policy.Rootfs, Target: "/"}, writable); problem != "" {
			return Policy{}, Errorf(PolicyDenied, "rootfs %s", problem).WithHint("unpack it in a folder of its own, outside the workspace")
		}
	}
	policy.Mounts = slices.Clone(policy.Mounts)
	for i, m := range policy.Mounts {
		resolved := Mount{Source: Resolve(m.Source), Target: m.Inside(), Writable: m.Writable}
		if problem := r.checkMount(m.Source, resolved, writable); problem != "" {
			return Policy{}, Errorf(PolicyDenied, "mounts[%d] %s", i, problem).WithHint("narrow or remove that mount in %s", file.Path)
		}
		policy.Mounts[i] = resolved
	}
	for i, path := range policy.ProjectMounts {
		m := Mount{Source: Resolve(path), Target: filepath.Clean(path)}
		if problem := r.checkMount(path, m, writable); problem != "" {
			return Policy{}, Errorf(PolicyDenied, "projectMounts[%d] %s", i, problem).WithHint("remove it from %s", file.Path)
		}
		// One that has been uninstalled must not keep the session from starting.
		if _, err := os.Stat(path); err == nil && !slices.ContainsFunc(policy.Mounts, func(other Mount) bool { return Within(m.Target, other.Target) }) {
			policy.Mounts = append(policy.Mounts, m)
		}
	}
	policy.Mounts = append(policy.Mounts, git...)
	return policy, nil
}

func writableIn(policy *Policy, workspace string) []string {
	writable := []string{workspace}
	for _, m := range policy.Mounts {
		if m.Writable {
			writable = append(writable, Resolve(m.Source))
		}
	}
	return writable
}

// CheckMounts says why a workspace's policy cannot gain these mounts. A
// writable one can also spoil another, whose source commands could then redirect.
func (r Reserved) CheckMounts(policy Policy, workspace string, added []Mount) error {
	policy.Mounts = policy.Granted().Plus(Grants{Mounts: added}).Mounts
	writable := writableIn(&policy, workspace)
	if policy.GitDir != "" {
		writable = append(writable, CommonGitDir(policy.GitDir))
	}
	if policy.Rootfs != "" {
		policy.Mounts = append(slices.Clip(policy.Mounts), Mount{Source: policy.Rootfs, Target: "/"})
	}
	for _, m := range policy.Mounts {
		if problem := r.checkMount(m.Source, Mount{Resolve(m.Source), m.Inside(), m.Writable}, writable); problem != "" {
			return Errorf(PolicyDenied, "a mount of %s %s", m.Source, problem).WithHint("name a narrower folder, outside the workspace")
		}
	}
	return nil
}

// CheckMount says why no policy can show a workspace the host's path at the
// same place, read-only.
func (r Reserved) CheckMount(path, workspace string) error {
	mount := Mount{Source: Resolve(path), Target: path}
	problem := r.checkMount(path, mount, []string{workspace})
	if reservedInside(path) {
		problem = "would cover a folder that the sandbox itself provides"
	}
	if problem != "" {
		return Errorf(PolicyDenied, "a mount of %s %s", path, problem)
	}
	return nil
}

// checkMount takes the source as the policy spells it, and the folders that
// commands can write, the workspace first.
func (r Reserved) checkMount(source string, m Mount, writable []string) string {
	workspace := writable[0]
	switch {
	case slices.ContainsFunc([]string{"/run", "/var"}, func(dir string) bool { return Within(dir, m.Source) }),
		Within(m.Source, "/proc"), Within(m.Source, "/sys"), Within(m.Source, "/dev") && !Within(m.Source, "/dev/shm"):
		return "would show the host's sockets, processes or devices"
	case r.Home != "" && Within(Resolve(r.Home), m.Source):
		return "would show the whole home folder"
	case r.overlapsState(m.Source):
		return "would show Realm's state folder"
	case m.Writable && Reaches(m.Source, r.Policy):
		return "would let a command rewrite the policy"
	case Within(m.Target, workspace):
		return "has its target in the workspace, where the mount point would be left behind"
	case Within(workspace, m.Source) && m.Target != m.Source:
		return "would show the workspace a second time, past its guards"
	}
	for _, dir := range writable {
		if dir != m.Source && Reaches(dir, source) {
			return fmt.Sprintf("has its source in %s, where a command could redirect it", dir)
		}
	}
	if info, err := os.Stat(m.Source); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return "is a socket, device or FIFO"
	}
	return ""
}
