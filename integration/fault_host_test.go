package integration

import (
	"os"
	"os/exec"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

func TestDeletedOrReplacedWorkspace(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Dir = r.Home
		in := func(verb string, args ...string) rig.Result {
			return r.Ctl(append([]string{verb, "--workspace", r.Workspace}, args...)...)
		}
		in("exec", "touch", "old").OK()
		rig.Must(t, os.Rename(r.Workspace, r.Workspace+".moved"))
		r.Write("new", "")
		in("exec", "ls").Refused(spec.RealmNotActive).Says("deleted, moved or replaced", "realmctl down")
		in("write", "stray").Fails()
		in("down").OK()
		in("exec", "ls").Prints("new")

		rig.Must(t, os.RemoveAll(r.Workspace))
		in("exec", "true").Refused(spec.RealmNotActive).Says("deleted, moved or replaced")
		in("down").OK()
		in("up").Refused(spec.WorkspaceInvalid)
		r.AwaitNothingLeft()
	})
}

func TestDeletedSocket(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		rig.Must(t, os.Remove(r.State+"/run/"+r.Target().Key()+".sock"))
		r.Ctl("status").Refused(spec.ShimUnreachable).Says("realmctl down")
		r.Inside("true").Refused(spec.ShimUnreachable).Says("realmctl down")
		r.Ctl("down").OK()
		r.AwaitNothingLeft()
		r.Inside("true").OK()
	})
}

func TestNewerClientMeetsOlderShim(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	build := exec.Command("make", "-s", "-C", rig.Repo, "build", "VERSION=0.0.1", "BIN="+r.Base+"/old")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	r.Run(r.Command(r.Base+"/old/realmctl", "up")).OK()
	// An upgrade replaces the files under the running shim.
	rig.Must(t, os.RemoveAll(r.Base+"/old"))
	r.Write(".env", "A=b")
	r.Inside("cat .env").Exits(1)
	r.Ctl("status").OK().Says("0.0.1", "another version", "realmctl down")
	r.Ctl("exec", "--timeout", "100000h", "--", "true").Refused(spec.SchemaInvalid).Says("version 0.0.1", "realmctl down")
	r.Ctl("down").OK()
	r.Ctl("up").OK()
	r.Ctl("status").OK().Omits("another version")
}
