package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// withAndWithoutGate runs test for each user, with the write gate and without.
func withAndWithoutGate(t *testing.T, test func(t *testing.T, r *rig.Rig)) {
	for _, gate := range []string{"required", "off"} {
		t.Run(gate, func(t *testing.T) {
			t.Parallel()
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				r.SetPolicy(map[string]any{"writeGate": gate})
				test(t, r)
			})
		})
	}
}

func TestGrantsMountComesAndGoes(t *testing.T) {
	withAndWithoutGate(t, func(t *testing.T, r *rig.Rig) {
		data, note := r.Mkdir(r.Home+"/deep/my data"), r.Write(r.Base+"/note", "noted")
		r.Write(data+"/rows", "rows")
		r.Write(data+"/app/.env", "SECRET")
		r.Host(`git init -q "$1/repo"`, data).OK()
		agent := newResidentShell(r)
		agent.works("data='" + data + "'")
		agent.fails(`cat "$data/rows"`)

		// A command that is waiting for the folder must not get in before its masks.
		agent.works(`(until cat "$data/rows"; do cat "$data/app/.env"; done >/tmp/seen 2>/dev/null &)`)
		r.Ctl("allow", "--mount", data, "--mount", note).OK().Says("allowed mount " + data + " (read-only)")
		agent.works(`until grep -q rows /tmp/seen; do sleep 0.01; done; ! grep SECRET /tmp/seen`)
		agent.works(`cat "$data/rows" `+note, "rowsnoted")
		r.Denied(`cat "$1/app/.env"`, data)
		r.Denied(`touch "$1/new"`, data)
		r.Write(data+"/.env", "SECRET")
		r.Denied(`cat "$1/.env"`, data)

		r.Ctl("allow", "--mount", data, "--writable").OK()
		agent.works(`echo made >"$data/made"`)
		r.Denied(`cat "$1/app/.env"`, data)
		r.Denied(`cat "$1/.env"`, data)
		r.Denied(`echo true >"$1/repo/.git/hooks/pre-commit"`, data)
		if r.Status().WriteGate.Active {
			// The shell's Landlock domain is older than the mount, so the gate makes its changes, and judges them.
			agent.works(`(cd "$data" && mkdir sub && echo a >sub/a && mv sub moved && chmod 600 moved/a && ln -s a moved/b && rm -r moved)`)
			agent.works(`(cd "$data/repo" && git commit -qm first --allow-empty)`)
			r.Denied(`git -C "$1/repo" config core.pager ./run`, data)
		}
		if status := r.Status(); r.Read(data+"/made") != "made\n" || status.State != tool.Active {
			t.Errorf("the session is %s: %s", status.State, status.Reason)
		}

		agent.works(`exec 3>>"$data/made"`)
		r.Ctl("revoke", "--mount", data).Refused(spec.IOFailed).Says("open for writing")
		agent.works(`exec 3>&-; cd "$data" && echo more >>made`)
		r.Ctl("revoke", "--mount", data, "--mount", note).OK().Says("can read that part until it ends")
		agent.works(`! test -e "$data" && ! test -e ` + note)
		// What the shell still holds keeps its masks, and takes no more writes.
		agent.works("cat rows")
		agent.fails("cat app/.env")
		agent.fails("echo more >>made")
		r.Ctl("allow").Omits("mount")
		if status := r.Status(); status.State != tool.Active {
			t.Errorf("the session is %s: %s", status.State, status.Reason)
		}
	})
}

// Without the gate, what appears during a call is blamed on it.
func TestGrantsMountIsNotBlamedOnARunningCommand(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.SetPolicy(map[string]any{"writeGate": "off"})
	_, err := r.Start(r.Command("realmctl", "exec", "--", "sh", "-c", "echo running; exec sleep 600")).ReadString('\n')
	rig.Must(t, err)
	data := r.Mkdir(r.Home + "/data")
	r.Host(`git init -q "$1" && git -C "$1" config core.pager less && echo mine >"$1/.git/hooks/pre-commit"`, data).OK()
	for range 2 {
		r.Ctl("allow", "--mount", data, "--writable").OK()
		r.Inside(`cat "$1/.git/hooks/pre-commit"; git -C "$1" config core.pager`, data).Prints("mine\nless").Omits("notice")
		r.Denied(`echo mine >"$1/.git/hooks/pre-commit"`, data)
		r.Ctl("revoke", "--mount", data).OK()
	}
}

func TestGrantsMountsFollowThePolicy(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		old, fresh := r.Mkdir(r.Home+"/old"), r.Mkdir(r.Home+"/fresh")
		r.Write(old+"/.env", "SECRET")
		r.Write(fresh+"/state.tfstate", "state")
		r.Write(fresh+"/tool", "tool")
		// Only root can read it, and for root's own workspace commands are root.
		rig.Must(t, os.Chmod(fresh, 0o700))
		r.SetPolicy(map[string]any{"mounts": []spec.Mount{{Source: old, Writable: true}}})
		r.Inside(`ls "$1"`, old).OK()
		mounts := []spec.Mount{{Source: fresh, Target: "/opt/new/tools"}}
		r.SetPolicy(map[string]any{"mounts": mounts, "credentialDeny": []string{"*.tfstate"}})
		r.Ctl("reload").OK()
		r.Inside("cat /opt/new/tools/state.tfstate").Fails()
		r.SetPolicy(map[string]any{"mounts": mounts})
		r.Ctl("reload").OK().Omits("notice").Omits("cannot")
		r.Inside("cat /opt/new/tools/tool").Prints("tool")
		r.Inside(`ls "$1" || grep "$1" /proc/self/mountinfo`, old).Fails()

		// A grant outlives the container.
		scratch := rig.New(t, r.UID).Mkdir("sub")
		r.Ctl("allow", "--mount", scratch).OK()
		r.Inside(`cd "$1"; ! mv "$(dirname "$1")" /tmp/moved && ! touch ../beside`, scratch).OK()
		supervisor := slices.IndexFunc(rig.Descendants(r.Status().ShimPid), func(pid int) bool {
			return strings.Contains(r.Read(fmt.Sprintf("/proc/%d/cmdline", pid)), "supervise")
		})
		rig.Must(t, syscall.Kill(rig.Descendants(r.Status().ShimPid)[supervisor], syscall.SIGKILL))
		rig.Eventually(t, "the sandbox is lost", func() bool { return r.Status().State == tool.Error })
		r.Ctl("retry").OK()
		r.Inside(`ls "$1"`, scratch).OK()
		r.Ctl("revoke", "--mount", scratch, "--mount", fresh).OK()
		r.Inside(`ls "$1" || ls /opt/new/tools`, scratch).Fails()
	})
}

func TestGrantsMountRefusalsChangeNothing(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	data := r.Mkdir(r.Home + "/data/inner")
	r.Write(r.Home+"/.aws/credentials", "SECRET")
	r.SetPolicy(map[string]any{"egressAllow": []spec.EgressEntry{{Host: siteName, Port: 443, Inject: &spec.Inject{Header: "X-Key", File: r.Write(r.Home+"/keys/api", "SECRET")}}}})
	r.Ctl("allow", "--mount", data).OK()
	for path, says := range map[string]string{
		r.Home + "/data": "overlaps " + data, r.Home + "/keys": "commands can see", r.Home + "/.aws/credentials": "hide", r.Home: "home folder", r.State: "state folder",
	} {
		r.Ctl("allow", "--mount", path, "--host-port", "5432").Fails().Says(says)
	}
	r.Ctl("allow").Says(data).Omits("host port")
	r.Inside(`cat "$1/keys/api" "$1/.aws/credentials"`, r.Home).Fails().Omits("SECRET")
	r.Inside(`ls "$1"`, data).OK()
}
