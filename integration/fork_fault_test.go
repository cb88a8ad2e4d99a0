//go:build !unprivileged

package integration

import (
	"fmt"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

func TestForksSurviveAKillAtAnyStage(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		const content = `find . -path ./.git -prune -o -type f -exec sha1sum {} + | sort`
		r.Host(manyFiles + "; git init -q; git add .; git commit -qm first").OK()
		before, cutShort := r.Host(content).Stdout, newKiller(r, true)
		for round := range rig.Count(5, 80) {
			// A fork is whole, or it is not there.
			if cutShort("fork", "new", "f"); r.Ctl("fork", "diff", "f").Code != 0 {
				newFork(r, "f")
			}
			inFork(r, "f", content).Prints(before)
			wanted := inFork(r, "f", fmt.Sprintf("%s; git add .; git commit -qm round%d; %s", wreckage, round, content)).OK().Stdout
			r.Ctl("down", "--fork", "f").OK()

			if cutShort("fork", "accept", "f"); r.Host(content).Stdout != wanted {
				r.Ctl("fork", "drop", "f").Refused(spec.UnacceptedWork)
			}
			r.Ctl("fork", "accept", "f").OK()
			r.Host(content).Prints(wanted)
			r.Host("git fsck --no-dangling && git log -1 --format=%s realm/f").Prints(fmt.Sprintf("round%d\n", round))

			if cutShort("fork", "drop", "f"); r.Ctl("fork", "diff", "f").Code == 0 {
				inFork(r, "f", content).Prints(wanted)
				r.Ctl("fork", "drop", "f").OK()
			}
			r.Host(content).Prints(wanted)
			r.Host("git branch -qD realm/f; git reset -q --hard; git clean -qfd").OK()
		}
		r.Ctl("prune").OK()
		r.Host(`find "$1"/forks -mindepth 2`, r.State).Prints("")
	})
}

func TestForkIsRefusedBeforeItFillsTheDisk(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		mountImage(r.T, r, "ext4", "64M", r.Mkdir(r.Home+"/.local"))
		r.Host("head -c 70000000 /dev/urandom >large").OK()
		r.Ctl("fork", "new", "f").Refused(spec.StateUnusable).Says("the fork needs", "MiB free")
		r.Host(`find "$1"/forks -mindepth 2; truncate -s 1M large`, r.State).Prints("")
		newFork(r, "f")
	})
}

func TestForkSharesBlocksByReflink(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		onReflinks(t, r, "400M")
		r.Host("head -c 60000000 /dev/urandom >large; sync -f .").OK()
		before, free := r.Host(fingerprint).Text(), freeBytes(t, r.Home)
		newFork(r, "f")
		if r.Host("sync -f ."); free-freeBytes(t, r.Home) > 10<<20 {
			t.Errorf("a fork of 60 MB takes %d bytes", free-freeBytes(t, r.Home))
		}
		inFork(r, "f", "echo x | dd of=large conv=notrunc").OK()
		r.Host(fingerprint).Prints(before)
	})
}
