package integration

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

func TestAFailureNamesWhatItMetFirst(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write(".env", dotEnv)
		r.Write("keys/id_rsa", "key")
		writeProgram(r, r.Home+"/.later/bin/later", "#!/bin/sh\n")
		putOnPath(r, r.Home+"/.later/bin")
		r.SetPolicy(map[string]any{"envFiles": "standIn"})
		const updateCheck = "curl -s https://updates.example.com >/dev/null; "
		for script, want := range map[string]string{
			"cd keys; cat id_rsa":             `"keys/id_rsa" is hidden`,
			"cat " + r.Home + "/data.csv":     "outside the workspace",
			"later":                           "on the user's PATH",
			"mkdir /usr/x":                    "read-only in the sandbox",
			"curl -sS http://127.0.0.1:5432/": "port 5432",
		} {
			var captured tool.ExecResult
			r.Ctl("exec", "--json", "sh", "-c", updateCheck+script).Fails().JSON(&captured)
			_, streamed, _ := strings.Cut(r.Inside(updateCheck+script).Fails().Stderr, "notice: ")
			if streamed, _, _ = strings.Cut(streamed, "\n"); !strings.Contains(streamed, want) || !strings.Contains(captured.Notices[0].Message, want) {
				t.Errorf("%s: the first notices are %q and %v", script, streamed, captured.Notices)
			}
		}
		r.Inside(updateCheck + "cat keys/id_rsa").Omits("updates.example.com")
		r.Inside("cat keys/id_rsa; . ./.env; true").Unhindered()
		r.Inside("cat absent; false").Unhindered()
		r.Inside("grep absent .env").Unhindered()
		r.Inside(". ./.env; false").Says("has stand-ins for API_TOKEN, DB")
		r.Inside("false").Unhindered()
	})
}

func TestDoctorListsWhatAProjectWouldMiss(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Ordinary())
	initAnew(r)
	r.Ctl("doctor").OK().Says("nothing that it is known to need")
	r.Write(".env", dotEnv)
	r.Write("package.json", "{}")
	writeProgram(r, r.Home+"/.later/bin/later", "#!/bin/sh\n")
	putOnPath(r, r.Home+"/.later/bin")
	r.Host(firstCommit + "mv .git ../app.git; ln -s ../app.git .git").OK()
	r.Ctl("doctor").OK().Says("API_TOKEN", "--host-port 5432", "--packages", "it would miss later", "git would not find").Omits("hunter2")
	r.Ctl("init", "--toolchains").OK()
	r.Ctl("doctor").OK().Omits("it would miss").Omits("git would not")
}

func TestWhyLeavesNoSession(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Ctl("why", ".env").OK()
		r.Ctl("why", "example.com:443").OK()
		r.Ctl("ps", "--json").Prints("[]")
	})
}

func TestTimeoutHoldsWhenTheShimIsStopped(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		shim := r.Status().ShimPid
		client := r.Command("realmctl", "exec", "--timeout", "3s", "sh", "-c", "echo started; exec sleep 600")
		_, err := r.Start(client).ReadString('\n')
		rig.Must(t, err)
		command := rig.FirstChild(rig.FirstChild(shim))
		rig.Must(t, unix.Kill(shim, unix.SIGSTOP))
		defer unix.Kill(shim, unix.SIGCONT) //nolint:errcheck // The rig's clean-up reports a shim that stays.
		if _ = client.Wait(); client.ProcessState.ExitCode() != 124 || command == 0 {
			t.Errorf("the client ended with %v; the command was %d", client.ProcessState, command)
		}
		rig.Eventually(t, "the command is killed", func() bool { return !rig.Alive(command) })
		r.Ctl("exec", "--timeout", "1s", "true").Exits(124).Says("was not run")
	})
}

// On a shared home, the lock of another machine's shim holds a pid that here is anyone's.
func TestAnotherMachinesSessionLeadsToNoSignal(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		path := strings.TrimSuffix(r.Host(`ls "$1"/run/*.lock`, r.State).OK().Text(), "\n")
		r.Ctl("down").OK()
		stranger := r.Command("sleep", "600")
		r.Start(stranger)
		lock, err := os.Open(r.Write(path, strconv.Itoa(stranger.Process.Pid)))
		rig.Must(t, err)
		defer lock.Close()
		rig.Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
		if r.Ctl("down").Refused(spec.ShimUnreachable).Says("another machine"); !rig.Alive(stranger.Process.Pid) {
			t.Error("a stranger was killed")
		}
	})
}
