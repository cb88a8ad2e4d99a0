package integration

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

func TestRunReturnsWithItsCommandsDeadAndRecorded(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for range 5 {
			r.Ctl("run", "--", "sh", "-c", "sleep 4321 & exit 7").Exits(7)
			if left := strings.Join(r.Leftovers(), "\n"); strings.Contains(left, "4321") {
				t.Fatalf("the command's child outlived run: %s", left)
			}
			if s := r.Status(); s.State != tool.Unbound {
				t.Fatalf("just after run: %+v", s)
			}
		}
		r.Host(`cat "$1"/audit/*.jsonl | grep -c '"exitCode":7'`, r.State).Prints("5\n")
		// The shim is still removing the container, and must not need its files for that.
		key := r.Target().Key()
		r.Host(`realmctl run -- true && rm -rf "$1"/run`, r.State).OK()
		rig.Eventually(t, "nothing is left", func() bool { return len(r.AllProcesses())+len(rig.Cgroups(key)) == 0 })
	})
}

func TestASessionThatRunHasEndedIsNotTakenForALiveOne(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host("mkdir sub && touch outside").OK()
		// Each follows run by less than the shim takes to remove the container.
		for range 8 {
			r.Host(`realmctl run -- test -e outside && cd sub && realmctl run -- test ! -e ../outside`).OK()
			r.Host(`realmctl run -- true && realmctl prune --dry-run --json | grep '"live": *false'`).OK()
			r.Host(`realmctl run -- true && realmctl down >/dev/null && ls "$1"/run`, r.State).Prints("")
		}
	})
}

// The guards have their say while libcontainer is already at work.
func TestAGuardsRefusalLeavesNoContainerAndComesFirst(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		tools := []map[string]any{{"source": r.Mkdir(r.Base + "/tools"), "target": "/sys-tools"}}
		r.SetPolicy(map[string]any{"hostPorts": []int{spec.ProxyPort}, "mounts": tools})
		r.Ctl("exec", "--", "touch", "ran").Refused(spec.PolicyDenied).Says("the proxy's port").Omits("cannot create")
		if shims, cgroups := r.AllProcesses(), rig.Cgroups(r.Target().Key()); len(shims) != 1 || len(rig.Descendants(shims[0]))+len(cgroups) != 0 || r.Exists("ran") {
			t.Errorf("the refused start left %q", r.Leftovers())
		}
		rig.Must(t, os.Remove(r.Base+"/tools"))
		r.Ctl("retry").Refused(spec.PolicyDenied).Says("the proxy's port")
		r.SetPolicy(map[string]any{"mounts": tools})
		r.Ctl("retry").Refused(spec.SandboxStartFailed).Says("cannot open the mount")
		r.SetPolicy(nil)
		r.Ctl("retry").OK()
		r.Inside("touch ran").OK()
	})
}

// The root's description goes through a pipe, which holds 64 KiB.
func TestARootWithLargeFilesArrivesWhole(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Write(r.Home+"/.config/git/ignore", strings.Repeat("*.unwanted\n", 20_000)+"last\n")
		r.Inside("git init -q && git check-ignore last").Prints("last\n")
	})
}

func TestRealmsOwnFilesAreReadOnlyInside(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		bin := r.Mkdir(r.Base + "/own")
		r.Host(`cp "$1"/realm* "$2" && "$2"/realmctl up && touch "$2"/realm-shim "$2"/realm-init "$3"/etc/*/etc`, rig.Bin, bin, r.State).OK()
		for _, name := range []string{"realm-shim", "realm-init", "etc"} {
			r.Inside(`grep " $1 " /proc/self/mountinfo; touch "$1"`, spec.OwnDir+"/"+name).Fails().Says(" ro,nosuid,nodev")
		}
	})
}

func TestAnInstallWithNoInitWorksAndABrokenOneIsNamed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		bin := r.Mkdir(r.Base + "/partial")
		r.Host(`cp "$1"/realmctl "$1"/realm-shim "$2"`, rig.Bin, bin).OK()
		run := func() rig.Result { return r.Host(`"$1"/realmctl run -- touch ran`, bin) }
		run().OK()
		r.Host(`rm ran && "$1"/realmctl doctor`, bin).OK().Says("realm-init is not beside")
		r.Host(`printf '#!/bin/sh\nexit 3\n' >"$1"/realm-init && chmod 755 "$1"/realm-init`, bin).OK()
		run().Refused(spec.SandboxStartFailed).Says("realm-init ended early, with exit status 3")
		if r.Exists("ran") {
			t.Error("the command ran")
		}
		r.Host(`cp "$1"/realm-init "$2"`, rig.Bin, bin).OK()
		run().OK()
	})
}

// For root this is `sudo` of an install in a user's home.
func TestAnInstallInAUsersClosedFolderWorks(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		home := r.Mkdir(r.Base + "/closed")
		r.Host(`mkdir "$2"/bin && cp "$1"/realm* "$2"/bin && chmod 700 "$2" && chown "$3" "$2"`, rig.Bin, home, strconv.Itoa(rig.Ordinary())).OK()
		r.Host(`"$1"/bin/realmctl run -- ls /proc/self/fd`, home).Prints("0\n1\n2\n3\n")
	})
}

// The attack holds a process's /proc/PID/exe until the process has ended, and then writes through it.
func TestTheProgramThatMakesContainersCannotBeWrittenThroughProc(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const attack = `
import os, socket, subprocess, sys, time
ours, theirs = socket.socketpair()
p = subprocess.Popen(sys.argv[1:], preexec_fn=lambda: os.dup2(theirs.fileno(), 3), close_fds=False)
while len(os.listdir(f"/proc/{p.pid}/task")) < int(os.environ["THREADS"]): time.sleep(.01)
exe = os.open(f"/proc/{p.pid}/exe", os.O_PATH)
p.kill(); p.wait()
print(os.fstat(exe).st_size < 8192)
try: os.chmod(f"/proc/self/fd/{exe}", 0o755)
except OSError: pass
os.write(os.open(f"/proc/self/fd/{exe}", os.O_WRONLY), b"spoilt")`
		r.Host(`cp "$1"/realm-init /bin/sleep .`, rig.Bin).OK()
		r.Host(`THREADS=1 /usr/bin/python3 -c "$1" ./sleep 60 && head -c 6 sleep`, attack).Prints("False\nspoilt")
		// Go starts its threads after the maker has sealed itself.
		r.Host(`THREADS=2 /usr/bin/python3 -c "$1" ./realm-init make`, attack).Fails().Says("PermissionError", "True")
		r.Host(`cmp realm-init "$1"/realm-init`, rig.Bin).OK()
	})
}

func TestCommandsGoBeforeTheSupervisorWhenMemoryRunsOut(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		own := r.Host("cat /proc/self/oom_score_adj").OK().Stdout
		r.Inside("cat /proc/self/oom_score_adj /proc/1/oom_score_adj").Prints("1000\n" + own)
	})
}

func TestASupervisorThatIsOutOfDescriptorsSaysSo(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	r.Host(`ulimit -n 70 && realmctl up`).OK()
	// The supervisor holds a pipe for each child that is left behind.
	r.Host(`for i in $(seq 70); do realmctl exec -- sh -c 'sleep 60 &' || exit; done`).Refused(spec.LimitExceeded).Says("too many open files")
}

func TestAProgramIsFoundOnThePathThatAReloadSets(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host(`mkdir tools && printf '#!/bin/sh\necho found\n' >tools/mine && chmod +x tools/mine`).OK()
		r.Ctl("exec", "--", "mine").Exits(127).Says(`realm: "mine": command not found in the sandbox`)
		r.SetPolicy(map[string]any{"env": map[string]string{"PATH": r.Workspace + "/tools:/usr/bin:/bin"}})
		r.Ctl("reload").OK()
		r.Ctl("exec", "--", "mine").Prints("found\n")
	})
}

func TestTheClientLeavesItsProgramsDescriptorsAlone(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	var pipe [2]int
	rig.Must(t, unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK))
	defer unix.Close(pipe[0])
	// A process of another test could inherit it, so the shim is started by a program that this one starts.
	writer := os.NewFile(uintptr(pipe[1]), "writer")
	up := r.Command("realmctl", "up")
	up.ExtraFiles = []*os.File{nil, nil, nil, nil, nil, nil, writer}
	r.Run(up).OK()
	writer.Close()
	rig.Eventually(t, "the session has let go of the pipe", func() bool {
		n, _ := unix.Read(pipe[0], make([]byte, 1))
		return n == 0
	})
	r.Ctl("down").OK()

	kept, err := unix.Open(os.DevNull, unix.O_RDONLY, 0)
	rig.Must(t, err)
	defer unix.Close(kept)
	openClient(t, r, client.Attached)
	if flags, err := unix.FcntlInt(uintptr(kept), unix.F_GETFD, 0); err != nil || flags != 0 {
		t.Errorf("starting a session left a descriptor with the flags %#x (%v)", flags, err)
	}
}
