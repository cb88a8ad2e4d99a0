package integration

import (
	"fmt"
	"testing"

	"realm/integration/internal/rig"
)

// BenchmarkGuard measures what the path rules cost on 100,000 files in 2,000
// folders, of which 1,000 hold a credential.
func BenchmarkGuard(b *testing.B) {
	r := rig.New(b, rig.Ordinary())
	empty := r.Mkdir(r.Home + "/empty")
	r.SetPolicy(map[string]any{"workspaceRoots": []string{r.Workspace, empty}, "checkpoints": map[string]any{"enabled": false}})
	for d := range 2000 {
		dir := fmt.Sprintf("module%d/package%d", d/50, d)
		for f := range 50 {
			r.Write(fmt.Sprintf("%s/file%d.go", dir, f), "")
		}
		if d%2 == 0 {
			r.Write(dir+"/.env", guardSecret)
		}
	}
	r.Host("git init -q && git add '*.go' && git -c gc.auto=0 commit -qm one && sync").OK()

	start := func(name, workspace string) rig.Contender {
		c := r.Spawn(name, "realmctl", "up", "--workspace", workspace)
		c.Prepare = func() { r.Ctl("down", "--workspace", workspace).OK() }
		return c
	}
	cold := rig.Race(b, "start on 100,000 files with 1,000 credentials", 15,
		r.Spawn("find", "find", r.Workspace), start("realmctl up, empty folder", empty), start("realmctl up, large tree", r.Workspace))
	added := float64(cold[2]-cold[1]) / float64(cold[0])
	fmt.Printf("   the start adds %.2fx the time of find (goal: at most 2x)\n", added)
	r.Denied("cat module39/package1998/.env")

	warm := rig.Race(b, "warm exec (goal: at most 1.2x)", 301,
		r.Spawn("empty folder", "realmctl", "exec", "--workspace", empty, "--", "true"), r.Spawn("large tree", "realmctl", "exec", "--", "true"))
	b.ReportMetric(added, "start/find")
	b.ReportMetric(float64(warm[1])/float64(warm[0]), "exec/empty")
}
