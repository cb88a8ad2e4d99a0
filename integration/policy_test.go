package integration

import (
	"os"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

func TestWithNoPolicyOnlyRunWorks(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		rig.Must(t, os.Remove(r.Policy))
		r.Ctl("run", "--", "touch", "made").OK()
		r.Inside("true").Exits(125).Refused(spec.PolicyDenied).Says("realmctl init")
		r.AwaitNothingLeft()

		r.Ctl("init").OK().Says(r.Workspace, "fail-closed")
		first := r.Read(r.Policy)
		if r.Ctl("init").OK().Says("already"); r.Read(r.Policy) != first {
			t.Error("a second init changed the policy")
		}
		r.Ctl("policy", "check").OK().Says("is granted")
		r.Inside("ls").Prints("made")
	})
}

func TestBadPoliciesAreRefused(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		refused := func(code spec.Code, why string) {
			t.Helper()
			r.Ctl("policy", "check").Exits(1).Refused(code).Says(why).Omits("hunter2")
			r.Ctl("run", "--", "true").Exits(125).Refused(code)
		}
		r.SetPolicy(map[string]any{"mode": "hunter2"})
		refused(spec.SchemaInvalid, "mode")
		r.SetPolicy(map[string]any{"workspaceRoots": []string{r.Home}})
		refused(spec.PolicyDenied, "lies within")
		r.SetPolicy(map[string]any{"mounts": []any{map[string]any{"source": r.Home, "target": "/mnt"}}})
		refused(spec.PolicyDenied, "home folder")
		r.SetPolicy(nil)
		rig.Must(t, os.Chmod(r.Policy, 0o664))
		refused(spec.PolicyDenied, "others may write")
		rig.Must(t, os.Chmod(r.Policy, 0o600))
		r.Ctl("run", "--", "true").OK()
	})
}

func TestWhatCannotBeAWorkspace(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		rig.Must(t, os.Symlink(r.Mkdir(r.Base+"/elsewhere"), r.Path("link")))
		for _, dir := range []string{"/", r.Home, r.Mkdir(r.Workspace + "-sibling"), r.Path("link"), r.Home + "/.config"} {
			r.Ctl("up", "--workspace", dir).Refused(spec.PolicyDenied)
		}
		r.Ctl("up", "--workspace", r.Path("missing")).Refused(spec.WorkspaceInvalid)
		r.Ctl("up", "--workspace", r.Mkdir("inner")).OK()
		r.Ctl("up", "--workspace", r.Workspace).Refused(spec.PolicyDenied).Says("overlaps")
	})
}

func TestDoctor(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("doctor").OK().Says("user namespaces", "apparmor", "seccomp", "openat2", "cgroup", "idmapped mounts", "policy", "state folder")
		r.Write(r.Policy, "{")
		rig.Must(t, os.Symlink(r.Base, r.Base+"/link"))
		r.Ctl("doctor", "--state-dir", r.Base+"/link").Exits(1).Says("fail  policy", "fail  state folder", "fix: ")
	})
}

func TestHelpVersionAndCompletion(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Ctl("--version").OK().Says("realmctl ")
	r.Ctl("exec", "--help").OK().Says("Examples:")
	r.Host("realmctl completion bash | bash -n").OK()
	r.Ctl("__complete", "sta").OK().Says("status")
}
