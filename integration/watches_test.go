package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

func inotifyWatches(pid int) (n int) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	for _, file := range files {
		info, _ := os.ReadFile(file)
		n += strings.Count(string(info), "inotify wd:")
	}
	return n
}

func TestSessionsTogetherTakeHalfTheWatchesAtMost(t *testing.T) {
	uid := rig.Ordinary()
	if os.Geteuid() == 0 {
		// A user whose watches no other test holds.
		uid += 1 + os.Getpid()%1000
	}
	var rigs []*rig.Rig
	// limited runs realmctl where the user has 200 watches.
	limited := func(r *rig.Rig, verb string) rig.Result {
		return r.Host(`unshare --map-current-user --keep-caps sh -ec \
			'echo 200 >/proc/sys/user/max_inotify_watches; exec setpriv --inh-caps=-all --ambient-caps=-all realmctl $0' "$1"`, verb)
	}
	total := 0
	for range 2 {
		r := rig.New(t, uid)
		r.Host("mkdir $(seq 120)").OK()
		limited(r, "up").OK()
		r.Inside("true").OK()
		rigs, total = append(rigs, r), total+inotifyWatches(r.Status().ShimPid)
	}
	if total > 100 || total == 0 && os.Geteuid() == 0 {
		t.Errorf("two sessions hold %d of 200 watches", total)
	}
	for _, r := range rigs {
		savedAndHidden(r, "120/.env")
		savedAndHidden(r, "1/.env")
	}
	limited(rigs[0], "doctor").Says("warn  watches", "121 folders", "listed again before each command", "fs.inotify.max_user_watches=")
	rigs[0].Ctl("doctor").Says("ok    watches")
}

func TestDependencyFoldersTakeNoWatches(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const folders = 200
		watches := func() int {
			r.Inside("true").OK()
			return inotifyWatches(r.Status().ShimPid)
		}
		r.Host(`mkdir -p $(seq -f node_modules/%g $1) $(seq -f .venv/lib/site-packages/%g $1)`, fmt.Sprint(folders)).OK()
		before := watches()
		r.Inside(`mkdir -p $(seq -f web/node_modules/%g $1)`, fmt.Sprint(folders)).OK()
		if after := watches(); before >= folders || after >= folders {
			t.Errorf("the session held %d watches, and %d after an install", before, after)
		}
		r.Host(`mkdir -p $(seq -f src/%g $1)`, fmt.Sprint(folders)).OK()
		if n := watches(); n < folders {
			t.Errorf("%d source folders have %d watches", folders, n)
		}
	})
}
