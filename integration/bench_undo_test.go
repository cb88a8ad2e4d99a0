package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// hundredThousandFiles makes 1,000 folders of 100 distinct files of up to 4 KiB.
func hundredThousandFiles(b *testing.B) *rig.Rig {
	r := rig.New(b, os.Geteuid())
	for i := range 100_000 {
		r.Write(fmt.Sprintf("p%d/q%d/f%d.txt", i/5000, i/100, i), strings.Repeat(fmt.Sprintf("line of %7d\n", i), 1+i%256))
	}
	r.Host("sync -f .").OK()
	return r
}

// BenchmarkCheckpoints has these targets: a first checkpoint no slower than
// cp -a, a command that changes nothing within 1.1 times its cost without
// checkpoints, and a one-file checkpoint 10 times faster than git.
func BenchmarkCheckpoints(b *testing.B) {
	r := hundredThousandFiles(b)

	copying, first := r.Spawn("cp -a", "cp", "-a", ".", "../copy"), r.Spawn("realmctl checkpoint", "realmctl", "checkpoint")
	copying.Prepare = func() { r.Host("rm -rf ../copy; sync -f .").OK() }
	first.Prepare = func() { r.Host(`rm -rf "$1"/checkpoints; sync -f .`, r.State).OK() }
	rig.Race(b, "First checkpoint of 100,000 files", 3, copying, first)

	stored := func() string { return r.Host(`cat "$1"/checkpoints/*/pack | wc -c`, r.State).Text() }
	before := stored()
	off := []string{"--policy", r.Home + "/off.json", "--state-dir", r.Home + "/off"}
	r.Write(off[1], fmt.Sprintf(`{"workspaceRoots": [%q], "checkpoints": {"enabled": false}}`, r.Workspace))
	withOff := func(args ...string) []string { return slices.Concat([]string{"realmctl"}, off, args) }
	change := []string{"--", "sh", "-c", "echo x >> p0/q0/f0.txt"}
	rig.Race(b, "A later session that changes one file", 3,
		r.Spawn("realmctl run", append([]string{"realmctl", "run"}, change...)...),
		r.Spawn("realmctl run --checkpoint", append([]string{"realmctl", "run", "--checkpoint"}, change...)...),
	)
	fmt.Printf("   the pack went from %s to %s bytes\n", before, stored())

	b.Cleanup(func() { r.Ctl(withOff("down")[1:]...) })
	rig.Race(b, "A command that changes nothing, among 100,000 files", 500,
		r.Spawn("checkpoints off", withOff("exec", "--", "true")...),
		r.Spawn("checkpoints on", "realmctl", "exec", "--", "true"),
	)
	r.Ctl(withOff("down")[1:]...).OK()

	// Git's folder lies outside, or its writes would be the checkpoint's to store.
	r.Env = append(r.Env, "GIT_DIR="+r.Home+"/git", "GIT_WORK_TREE="+r.Workspace)
	r.Host("git init -q && git add -A && sync -f .").OK()
	git := r.Spawn("git add -A && git write-tree", "sh", "-c", "git add -A && git write-tree")
	git.Prepare = func() { r.Host("echo x >> p1/q50/f5000.txt").OK(); r.Inside("true").OK() }
	rig.Race(b, "Checkpoint after a one-file change, among 100,000 files", 21,
		r.Spawn("realmctl exec: the change and its checkpoint", append([]string{"realmctl", "exec"}, change...)...), git)
}
