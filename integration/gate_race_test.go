package integration

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
)

// raceWorld makes what race.c expects, in and beside the workspace, and returns
// a function that describes all that it must not change. Any change, even one
// that is taken back, shows in a ctime.
func raceWorld(t *testing.T, r *rig.Rig) (describe func() string) {
	r.Write("race.c", gateSource(t, "race.c"))
	r.Host(`gcc -o race race.c -pthread && mkdir zone &&
		for d in .vscode ../away allowed; do mkdir -p $d/dir && echo content >$d/old; done && touch allowed/spare`).OK()
	return func() string {
		return r.Host(`find .vscode ../away/ -printf '%p %y %m %n %s %T@ %C@\n' | sort`).OK().Stdout
	}
}

func TestGateHoldsInRaces(t *testing.T) {
	t.Parallel()
	// Landlock may grant no folder above the workspace, so each place has other grants.
	places := map[string]func(r *rig.Rig) (workspace string, mounts []any){
		"apart": func(r *rig.Rig) (string, []any) { return outsideTmp(r) + "/project", []any{} },
		"below tmp": func(r *rig.Rig) (string, []any) {
			return tempIn(r, "/tmp") + "/project", []any{}
		},
		"below a writable mount": func(r *rig.Rig) (string, []any) {
			outer := outsideTmp(r)
			rig.Must(r.T, os.Symlink(r.Mkdir(r.Base+"/away"), outer+"/away"))
			return outer + "/project", []any{map[string]any{"source": outer, "writable": true}}
		},
	}
	for name, place := range places {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				workspace, mounts := place(r)
				r.Workspace, r.Dir = r.Mkdir(workspace), workspace
				describe := raceWorld(t, r)
				before := describe()
				gatedRig(r, map[string]any{"mounts": mounts, "protect": []string{"/zone/*/new"}})
				races := strings.Split(r.Inside(`./race "$1" /run/ok/`, fmt.Sprint(rig.Count(10, 300))).OK().Text(), "\n")
				for _, race := range races {
					if fields := strings.Fields(race); len(fields) != 4 || fields[2] == "0" || fields[3] == "0" {
						t.Errorf("want the call both made and refused: %s", race)
					}
				}
				if len(races) < 100 {
					t.Errorf("only %d races ran", len(races))
				}
				// Were the workspace moved, its rules would be left behind.
				r.Inside(`mv "${PWD%/*}" "${PWD%/*}-moved"`).Fails()
				if after := describe(); after != before {
					t.Errorf("a race got through:\n%s\nwas\n%s", after, before)
				}
				if r.Host("./race").OK().Says("chmod made", "create made"); describe() == before {
					t.Error("the control changed nothing")
				}
			})
		})
	}
}

// tempIn returns a new folder of the rig's user.
func tempIn(r *rig.Rig, parent string) string {
	dir, err := os.MkdirTemp(parent, "realm-test-")
	rig.Must(r.T, err)
	rig.Must(r.T, os.Chown(dir, r.UID, r.GID))
	rig.Must(r.T, os.Chmod(dir, 0o755))
	r.T.Cleanup(func() {
		r.Ctl("down")
		r.Host(`cd / && chmod -R u+rwX "$1"; rm -rf "$1"`, dir).OK()
	})
	return dir
}

func outsideTmp(r *rig.Rig) string { return tempIn(r, "/var/tmp") }

func TestGateLetsNothingThroughOnceKilled(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		describe := raceWorld(t, r)
		before := describe()
		// With the gate gone, the kernel would let a command answer its own calls.
		const listens = `import ctypes, errno, platform
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall({"x86_64": 317, "aarch64": 277}[platform.machine()], 1, 8, 0)
print("listener", errno.errorcode[ctypes.get_errno()])`
		gatedRig(r, nil).Inside(`(exec >report 2>&1; echo waiting
			while touch allowed/old; do sleep 0.02; done; ./race; python3 -c "$1"; mkdir /run/new; echo over) &`, listens).OK()
		shim := r.Status().ShimPid
		// The supervisor would end the container at once.
		supervisor := rig.Descendants(shim)[0]
		rig.Must(t, syscall.Kill(supervisor, syscall.SIGSTOP))
		rig.Eventually(t, "the command is waiting", func() bool { return r.Exists("report") && r.Read("report") != "" })
		rig.Must(t, syscall.Kill(shim, syscall.SIGKILL))
		rig.Eventually(t, "the command is over", func() bool { return strings.HasSuffix(r.Read("report"), "over\n") || !rig.Alive(supervisor) })
		report := r.Read("report")
		_ = syscall.Kill(supervisor, syscall.SIGCONT)
		// The C library turns one call's ENOSYS into EINVAL.
		if strings.Count(report, " ENOSYS\n") < 23 || strings.Contains(report, " made\n") || !strings.Contains(report, "listener EBUSY") {
			t.Errorf("want each call to fail:\n%s", report)
		}
		if after := describe(); after != before {
			t.Errorf("a change got through:\n%s\nwas\n%s", after, before)
		}
		rig.Eventually(t, "the container has ended", func() bool { return !rig.Alive(supervisor) })
		r.Inside("touch allowed/old").OK()
	})
}
