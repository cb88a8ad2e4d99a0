//go:build !unprivileged

package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"realm/integration/internal/rig"
)

// BenchmarkForks has these targets: a fork in 0.4 times the time of cp -a and
// in 15% of the tree's size, and 20 forks that run at once.
func BenchmarkForks(b *testing.B) {
	for _, kind := range []string{"ext4", "XFS with reflinks"} {
		r := rig.New(b, rig.Ordinary())
		if kind != "ext4" {
			onReflinks(b, r, "12G")
		}
		for i := range 110_000 {
			path := fmt.Sprintf("src/p%d/f%d.js", i/20, i)
			if i >= 10_000 {
				path = fmt.Sprintf("node_modules/p%d/d%d/f%d.js", i/100, i/20, i)
			}
			// From 32 bytes to 16 KiB.
			r.Write(path, strings.Repeat(fmt.Sprintf("export const line%09d = 1;\n", i), 1+i*7%512))
		}
		r.Host("git init -q; echo node_modules >.gitignore; git add .; git -c gc.auto=0 commit -qm first; git gc -q; sync -f .").OK()
		after := func(c rig.Contender, script string) rig.Contender {
			c.Prepare = func() { r.Host(script + "; sync -f .").OK() }
			return c
		}
		rig.Race(b, "A copy of 10,000 source and 100,000 dependency files, on "+kind, 5,
			after(r.Spawn("cp -a", "cp", "-a", ".", "../copy"), "rm -rf ../copy"),
			after(r.Spawn("realmctl fork new", "realmctl", "fork", "new", "f"), "realmctl fork drop --force f"),
			after(r.Spawn("git worktree add, without the dependencies", "git", "worktree", "add", "--detach", "../linked"), "git worktree remove --force ../linked"))

		r.Host("rm -rf ../copy; sync -f .").OK()
		var treeKiB int64
		r.Host("du -sk | cut -f1").JSON(&treeKiB)
		const many = 20
		free := freeBytes(b, r.Home)
		r.Host(`for i in $(seq "$1"); do realmctl fork new f$i >/dev/null || exit; done; sync -f .`, fmt.Sprint(many)).OK()
		each := (free - freeBytes(b, r.Home)) / many
		fmt.Printf("   a fork takes %d MiB, which is %.1f%% of the tree's %d MiB\n", each>>20, float64(each>>10)*100/float64(treeKiB), treeKiB>>10)
		began := time.Now()
		r.Host(`for i in $(seq "$1"); do realmctl exec --fork f$i -- sh -c 'echo x >>src/p0/f0.js; git status --short' & done; wait`, fmt.Sprint(many)).
			Prints(strings.Repeat(" M src/p0/f0.js\n", many))
		fmt.Printf("   %d of them start at once, edit and run git status in %.1f s\n", strings.Count(r.Ctl("ps").Stdout, "active"), time.Since(began).Seconds())
		r.EndSessions()
	}
}
