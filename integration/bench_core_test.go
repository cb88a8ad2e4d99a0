package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"realm/integration/internal/rig"
	"realm/shim/client"
	"realm/shim/tool"
)

// bubblewrap gives a command what Realm's namespaces do, though with no
// seccomp filter, limits, masks or audit.
func bubblewrap(r *rig.Rig) rig.Contender {
	return r.Spawn("bubblewrap, fresh", "bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp",
		"--bind", r.Workspace, r.Workspace, "--unshare-all", "--die-with-parent", "--new-session", "true")
}

func eachUser(b *testing.B, bench func(r *rig.Rig, who string)) {
	bench(rig.New(b, rig.Ordinary()), "rootless")
	if os.Geteuid() == 0 {
		bench(rig.New(b, 0), "root")
	}
}

func BenchmarkWarmExec(b *testing.B) {
	eachUser(b, func(r *rig.Rig, who string) {
		r.Ctl("up").OK()
		took := rig.Race(b, "true, whole process, "+who, 500,
			bubblewrap(r), r.Spawn("realmctl exec", "realmctl", "exec", "--", "true"), r.Spawn("native", "true"))
		rig.Ratio("Warm exec against a fresh bubblewrap, "+who, took[1], took[0], 0.8)
	})
}

func heldExec(b *testing.B, c *client.Client) {
	if err := c.Call(context.Background(), client.Request{Tool: "exec", Params: tool.ExecParams{Argv: []string{"true"}}}, nil); err != nil {
		b.Error(err)
	}
}

func BenchmarkHeldConnection(b *testing.B) {
	rig.AsOrdinary(b)
	r, who := rig.New(b, os.Geteuid()), "rootless"
	if r.IsRoot() {
		who = "root"
	}
	c := openClient(b, r, client.Attached)
	took := rig.Race(b, "true, over a held connection, "+who, 2000,
		r.Spawn("native spawn", "true"), rig.Contender{Name: "Go client's exec", Run: func() { heldExec(b, c) }})
	rig.Ratio("Exec on a held connection against a native spawn, "+who, took[1], took[0], 1.7)
}

func BenchmarkGoBuild(b *testing.B) {
	r := rig.New(b, rig.Ordinary())
	r.SetPolicy(goPolicy(r))
	r.Write("go.mod", "module example.com/server\n\ngo 1.20\n")
	r.Write("main.go", "package main\n\nimport \"net/http\"\n\nfunc main() { panic(http.ListenAndServe(\"\", nil)) }\n")
	const build = "CGO_ENABLED=0 go build -a -o /dev/null ."
	r.Ctl("up").OK()
	rig.Race(b, "go build -a of an HTTP server", 5,
		r.Spawn("native", "sh", "-c", build), r.Spawn("realmctl exec", "realmctl", "exec", "--", "sh", "-c", build))
}

func BenchmarkGitStatus(b *testing.B) {
	r := rig.New(b, rig.Ordinary())
	r.Host(`for d in $(seq 1000); do mkdir d$d; (cd d$d && touch $(seq 100)); done
		git init -q && sleep 1 && git add -A && git commit -qm files && sync`).OK()
	r.Ctl("up").OK()
	rig.Race(b, "git status on 100,000 files", 41,
		r.Spawn("native", "git", "status"), r.Spawn("realmctl exec", "realmctl", "exec", "--", "git", "status"))
}

func BenchmarkOutput(b *testing.B) {
	r := rig.New(b, rig.Ordinary())
	r.Ctl("up").OK()
	const flood = "dd if=/dev/zero bs=64k count=16k status=none | cat"
	rig.Race(b, "1 GiB through stdout", 9,
		r.Spawn("plain pipe", "sh", "-c", flood), r.Spawn("realmctl exec", "sh", "-c", "realmctl exec -- "+flood))
}

// cpuTime sums the time that a process's threads have run.
func cpuTime(pid int) (total time.Duration) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		first, _, _ := strings.Cut(string(data), " ")
		ns, _ := strconv.ParseInt(first, 10, 64)
		total += time.Duration(ns)
	}
	return total
}

// BenchmarkIdleSession counts the shim, the supervisor and the mounter. Most of a
// lone session's memory is the programs' own pages, which all sessions share.
func BenchmarkIdleSession(b *testing.B) {
	eachUser(b, func(r *rig.Rig, who string) {
		measure := func(field string) (mib float64, cpu time.Duration) {
			for _, pid := range r.AllProcesses() {
				mib, cpu = mib+float64(rig.MemoryKiB(b, pid, field))/1024, cpu+cpuTime(pid)
			}
			return mib, cpu
		}
		r.SetPolicy(map[string]any{"workspaceRoots": []string{r.Workspace, r.Base + "/second"}})
		r.Inside("true").OK()
		time.Sleep(2 * time.Second)
		_, before := measure("Pss")
		time.Sleep(20 * time.Second)
		one, after := measure("Pss")
		private, _ := measure("Pss_Anon")
		r.Ctl("exec", "--workspace", r.Mkdir(r.Base+"/second"), "--", "true").OK()
		time.Sleep(2 * time.Second)
		two, _ := measure("Pss")
		fmt.Printf("\n== an idle session, %s\n   %.1f MiB proportional memory, of which %.1f is not the programs' pages; a second adds %.1f; %v of CPU in 20 s\n",
			who, one, private, two-one, after-before)
		rig.Goal("A lone idle session, "+who, one, " MiB", 20)
		r.EndSessions()
	})
}

func BenchmarkManySessions(b *testing.B) {
	r := rig.New(b, rig.Ordinary())
	r.SetPolicy(map[string]any{"workspaceRoots": []string{r.Workspace, r.Base + "/many"}})
	r.Ctl("up").OK()
	warm := r.Spawn("realmctl exec", "realmctl", "exec", "--", "true")
	rig.Race(b, "warm exec with one session", 300, bubblewrap(r), warm)
	for i := range 99 {
		r.Ctl("up", "--workspace", r.Mkdir(fmt.Sprint(r.Base, "/many/", i))).OK()
	}
	rig.Race(b, "warm exec with 100 sessions", 300, bubblewrap(r), warm)
}

func BenchmarkManyCommands(b *testing.B) {
	r := rig.New(b, os.Geteuid())
	c := openClient(b, r, client.Attached)
	batch := func(atOnce int) rig.Contender {
		return rig.Contender{Name: fmt.Sprint(atOnce, " at once"), Run: func() {
			var callers sync.WaitGroup
			for range atOnce {
				callers.Go(func() {
					for range 1024 / atOnce {
						heldExec(b, c)
					}
				})
			}
			callers.Wait()
		}}
	}
	rig.Race(b, "1,024 commands in one session", 5, batch(1), batch(2), batch(64))

	warm := r.Spawn("realmctl exec", "realmctl", "exec", "--", "true")
	rig.Race(b, "warm exec in an idle session", 300, bubblewrap(r), warm)
	for range 64 {
		expectLine(b, r.Start(r.Command("realmctl", "exec", "--", "sh", "-c", "echo ready; exec sleep 300")), "ready")
	}
	rig.Race(b, "warm exec beside 64 running commands", 300, bubblewrap(r), warm)
}
