package integration

import (
	"io"
	"strconv"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

// reserveKiB is the room that every store sets aside for a full disk.
const reserveKiB = 2 << 10

func storedKiB(r *rig.Rig) int {
	// du fails if packing takes a step's file from under it.
	var du rig.Result
	rig.Eventually(r.T, "the store keeps still", func() bool {
		du = r.Host(`du -sk "$1"/checkpoints`, r.State)
		return du.Code == 0
	})
	size, err := strconv.Atoi(strings.Fields(du.Stdout)[0])
	rig.Must(r.T, err)
	return size
}

func TestUndoBringsBackIgnoredAndLargeFiles(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"checkpoints": map[string]any{"maxFileBytes": 1 << 20}})
		r.Host(`git init -q; mkdir -p app/data node_modules/x; echo code >app/main; echo rows >app/data/rows; echo js >node_modules/x/index.js
			head -c 3000000 /dev/urandom >dump.sql; printf 'data\nnode_modules\n*.sql\n' >.gitignore; git add .; git commit -qm app`).OK()
		const work = "find . -name .git -prune -o -type f -exec sha256sum {} + | sort; git status --short"
		before := r.Host(work).Text()
		for i, script := range []string{
			"git clean -qfdx", "git mv app web", "mv app/data/rows .", "gzip dump.sql", "echo over >dump.sql", "mv app/main app/data/rows",
		} {
			r.Inside(script).OK().Omits("notice")
			if i%2 == 1 {
				r.Ctl("down").OK()
			}
			r.Ctl("undo").OK()
			r.Host(work).Prints(before)
		}
	})
}

func TestUndoRefusesWhatCouldNotBeKept(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"checkpoints": map[string]any{"maxBytes": 4 << 20}})
		r.Host("head -c 6000000 /dev/urandom >huge").OK()
		r.Inside("echo wanted >earlier").OK()
		r.Inside("rm huge").OK().Says(`no copy of "huge" is kept`, "maxBytes")
		r.Ctl("undo").Refused(spec.UndoConflict).Says("huge")
		r.Host("cat earlier").Prints("wanted")
	})
}

func TestCachesNeverPushOutEdits(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"checkpoints": map[string]any{"maxBytes": 8 << 20}})
		r.Host("head -c 1000000 /dev/urandom >source; cp source ../source").OK()
		r.Inside("echo edited >source").OK()
		for _, cache := range []string{"node_modules", "target", "node_modules", "target"} {
			r.Host(`mkdir "$1"; cd "$1"; touch CACHEDIR.TAG; head -c 5000000 /dev/urandom | split -b 500000`, cache).OK()
			r.Inside(`rm -r "$1"/x*; rm -r "$1"`, cache).OK()
		}
		if size := storedKiB(r); size > 9<<10 {
			r.T.Errorf("the store takes %d KiB", size)
		}
		r.Ctl("undo", "--step", stepWith(r, "edited")).OK()
		r.Host("cmp source ../source").OK()
	})
}

func TestUndoLeavesAFileThatIsOpenForWriting(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("app.db", "1\n")
		r.Inside("echo 2 >>app.db").OK()
		server := r.Command("sh", "-c", "exec 3>>app.db; echo ready; read _")
		stdin, err := server.StdinPipe()
		rig.Must(t, err)
		expectLine(t, r.Start(server), "ready")
		r.Ctl("undo", "--force").Refused(spec.UndoConflict).Says("open for writing")
		_, _ = io.WriteString(stdin, "\n")
		rig.Must(t, server.Wait())
		r.Ctl("undo").OK()
		r.Host("cat app.db").Prints("1")
	})
}

func TestStepsNeitherStoreNorShowCredentials(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host("mkdir config; echo TOKEN=hunter2 >config/live; ln -s config/live .env; echo NAME=visible >config/open").OK()
		r.Inside("echo TOKEN=hunter2 | tr 2 3 >.env.local; echo more >>.env.local; echo plain >plain").OK()
		store := r.State + "/checkpoints"
		search := func() {
			r.Nowhere("hunter2", store)
			r.Nowhere("TOKEN=hunter3", store)
		}
		// Packing would drop a credential's copy, so look first while the step still runs.
		call := startCall(r, "removal")
		call.run("rm .env.local")
		search()
		call.end()
		r.Ctl("checkpoint").OK().Says("config/live")
		r.Ctl("diff", "0").OK().Says("+plain").Omits("hunter")
		r.Ctl("down").OK()
		// The control: text this short is stored uncompressed, so a search can find it.
		r.Somewhere("NAME=visible", store)
		search()
	})
}

func TestStoreStaysInProportion(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		// Seeded, since each version adds its last chunk, whose size follows from the content.
		r.Host(`python3 -c 'import random; random.seed(1); open("log", "wb").write(random.randbytes(5 << 20))'`).OK()
		r.Host("echo head >image; truncate -s 64M image; echo tail >>image").OK()
		before := r.Host(fingerprint).Text()
		for range 10 {
			r.Inside("echo line >>log").OK()
		}
		r.Inside("rm image").OK()
		// Steps are packed once nothing has changed for a second.
		rig.Eventually(t, "ten versions take less than two", func() bool { return storedKiB(r)-reserveKiB < 10<<10 })
		r.Ctl("undo", "--to", "1").OK()
		r.Host(fingerprint).Prints(before)
		r.Host(`test "$(du -k image | cut -f1)" -lt 1024`).OK()
	})
}

func TestAnOpenDescriptorCannotAlterWhatWasKept(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		const script = "exec 3<notes; rm notes; echo over >/dev/fd/3; chmod 600 /dev/fd/3; cat <&3"
		r.Host("echo mine >notes; " + script).Prints("over")
		r.Host("echo mine >notes; chmod 644 notes").OK()
		r.Inside(script).Prints("mine")
		r.Ctl("undo").OK()
		r.Host("stat -c %a notes; cat notes").Prints("644\nmine")
	})
}
