package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// hugeTree makes folders of five files each. With linked set, each file also has
// a name outside the workspace, as under pnpm.
func hugeTree(b *testing.B, files int, linked bool) *rig.Rig {
	r := rig.New(b, os.Geteuid())
	for i := range files {
		r.Write(fmt.Sprintf("p%d/q%d/f%d.txt", i/1000, i/5, i), strings.Repeat(fmt.Sprintf("line of %7d\n", i), 1+i%64))
	}
	if linked {
		r.Host("cp -al . ../store").OK()
	}
	r.Write("one", "")
	r.Host("sync -f .").OK()
	return r
}

// BenchmarkSteps has these targets: the first changing command adds at most twice
// a find, a one-file change and its diff cost at most 1.3 times what they do in an
// empty folder, and the shim holds at most 100 MiB.
func BenchmarkSteps(b *testing.B) {
	b.Setenv("TMPDIR", "/var/tmp")
	for _, tree := range []struct {
		files  int
		linked bool
	}{{30_000, false}, {30_000, true}, {300_000, false}} {
		empty, r := hugeTree(b, 0, false), hugeTree(b, tree.files, tree.linked)
		among := fmt.Sprintf(", among %d files (hard-linked: %v)", tree.files, tree.linked)
		both := func(args ...string) (a, b rig.Contender) {
			return empty.Spawn("in an empty folder", args...), r.Spawn("in the tree", args...)
		}
		change := []string{"realmctl", "exec", "--", "sh", "-c", "echo x >>one"}
		small, large := both(change...)
		small.Prepare, large.Prepare = func() { empty.Ctl("down").OK() }, func() { r.Ctl("down").OK() }
		cold := rig.Race(b, "A session's start and first change"+among, 5, small, large, r.Spawn("find", "find", ".", "-false"))
		fmt.Printf("   the tree adds %.2f times a find (goal: at most 2)\n", float64(cold[1]-cold[0])/float64(cold[2]))
		small, large = both(change...)
		rig.Race(b, "A one-file change"+among, 101, small, large)
		small, large = both("realmctl", "diff")
		rig.Race(b, "Its diff"+among, 101, small, large)
		fmt.Printf("   the shim holds %d MiB PSS; %s\n", rig.MemoryKiB(b, r.Status().ShimPid, "Pss")>>10, r.Host("realmctl doctor | grep -w watches").Text())
		r.EndSessions()
	}
}
