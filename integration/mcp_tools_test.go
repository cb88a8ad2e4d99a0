package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

func TestMCPClientsCallEveryTool(t *testing.T) {
	eachMCPClient(t, func(t *testing.T, r *rig.Rig, client string) {
		h := startMCPHost(r, client)
		if left := r.Leftovers(); len(left) > 0 {
			t.Errorf("listing the tools started a session: %q", left)
		}
		h.call("retry", nil).has(mcpArgs{"state": "active"})
		h.call("status", nil).has(mcpArgs{"state": "active", "workspaceRoot": r.Workspace}).says("state: active", r.Workspace)

		sha := h.call("write", mcpArgs{"path": "src/a.txt", "content": "one\ntwo é\n"}).has(mcpArgs{"created": true}).StructuredContent["sha256"]
		h.call("read", mcpArgs{"path": "src/a.txt", "startLine": 2}).has(mcpArgs{"content": "two é\n", "sha256": sha}).says("two é\n", fmt.Sprint(sha))
		h.call("read", mcpArgs{"path": "none"}).has(mcpArgs{"status": "absent"}).says("absent")
		h.call("edit", mcpArgs{"path": "src/a.txt", "edits": []mcpArgs{{"old": "one", "new": "three"}}, "ifMatchSha256": sha}).has(mcpArgs{"replacements": 1})
		h.call("list", mcpArgs{"depth": 2}).has(nil).says("src/\nsrc/a.txt")
		h.call("list", mcpArgs{"path": "none"}).has(mcpArgs{"status": "absent"})
		h.call("search", mcpArgs{"glob": "*.txt", "pattern": "^thr"}).has(nil).says("src/a.txt:1:three")
		h.call("search", mcpArgs{"pattern": "nowhere"}).has(nil).says("no matches")
		h.call("exec", mcpArgs{"script": "cat - a.txt; echo bad >&2; exit 3", "cwd": "src", "stdin": "zero\n"}).
			has(mcpArgs{"exitCode": 3, "stdout": "zero\nthree\ntwo é\n", "stderr": "bad\n"}).says("zero\nthree", "[stderr]\nbad\n[exit code 3]")
		h.call("remove", mcpArgs{"path": "src", "recursive": true}).has(mcpArgs{"removed": 2})
		if r.Exists("src") {
			t.Error("remove left the folder")
		}
		h.call("history", mcpArgs{"paths": []string{"src"}}).has(nil).says("write src/a.txt", "remove src")
		h.call("undo", mcpArgs{"dryRun": true}).has(mcpArgs{"saved": 0}).says("added file src/a.txt", "nothing was restored")
		h.call("undo", nil).has(mcpArgs{"added": 2}).says("holds the state before")
		h.call("diff", nil).has(mcpArgs{"added": 2}).says("+three\n+two é\n")
		h.call("diff", mcpArgs{"stat": true, "paths": []string{"src"}}).has(mcpArgs{"patch": ""}).says("added file src/a.txt")

		job := h.call("job_start", mcpArgs{"script": "echo up; until [ -e go ]; do sleep .05; done; echo on >&2; sleep 600", "until": "up"}).
			has(mcpArgs{"running": true, "matched": true, "output": "up\n"}).StructuredContent["handle"]
		r.Write("go", "")
		h.call("job_output", mcpArgs{"handle": job, "until": "on"}).has(mcpArgs{"running": true, "output": "on\n"})
		h.call("job_stop", mcpArgs{"handle": job}).has(mcpArgs{"running": false, "exitCode": 128 + 15})

		if len(h.uncalled) > 0 {
			t.Errorf("never called: %v", h.uncalled)
		}
		h.in.Close()
		rig.Must(t, h.cmd.Wait())
		r.AwaitNothingLeft()
	})
}

func TestMCPClientsMeetEveryRefusalOfACall(t *testing.T) {
	eachMCPClient(t, func(t *testing.T, r *rig.Rig, client string) {
		r.SetPolicy(mcpArgs{"shellEnabled": false})
		r.Write(".env", "TOKEN=hunter2\n")
		r.Write(".mcp.json", "{}")
		r.Write("dir/twice", "a a")
		outside := r.Write(r.Home+"/outside", "hunter2")
		rig.Must(t, os.Symlink(outside, r.Path("link")))
		edit := func(old string) mcpArgs {
			return mcpArgs{"path": "dir/twice", "edits": []mcpArgs{{"old": old, "new": "b"}}}
		}
		h := startMCPHost(r, client)
		refusals := []struct {
			code spec.Code
			tool string
			args mcpArgs
		}{
			{spec.SchemaInvalid, "exec", mcpArgs{"argv": []string{"true"}, "env": mcpArgs{"A": "b"}}},
			{spec.SchemaInvalid, "exec", mcpArgs{"argv": "true"}},
			{spec.SchemaInvalid, "status", mcpArgs{"verbose": true}},
			{spec.SchemaInvalid, "no_such_tool", nil},
			{spec.ShellNotAllowed, "exec", mcpArgs{"script": "true"}},
			{spec.ShellNotAllowed, "job_start", mcpArgs{"script": "true"}},
			{spec.PathEscape, "job_start", mcpArgs{"argv": []string{"true"}, "cwd": ".."}},
			{spec.PathEscape, "read", mcpArgs{"path": "link"}},
			{spec.PathEscape, "write", mcpArgs{"path": outside, "content": "x"}},
			{spec.PathEscape, "search", mcpArgs{"path": "..", "pattern": "hunter"}},
			{spec.CredentialPathDenied, "read", mcpArgs{"path": ".env"}},
			{spec.CredentialPathDenied, "remove", mcpArgs{"path": ".env"}},
			{spec.ProtectedPathDenied, "write", mcpArgs{"path": ".mcp.json", "content": "x"}},
			{spec.LockConflict, "write", mcpArgs{"path": "dir/twice", "content": "x", "ifMatchSha256": strings.Repeat("0", 64)}},
			{spec.EditNoMatch, "edit", edit("z")},
			{spec.EditAmbiguous, "edit", edit("a")},
			{spec.WrongFileType, "read", mcpArgs{"path": "dir"}},
			{spec.NotFound, "job_output", mcpArgs{"handle": "job-none"}},
			{spec.LimitExceeded, "write", mcpArgs{"path": "big", "content": strings.Repeat("x", 4<<20)}},
			{spec.ToolTimeout, "exec", mcpArgs{"argv": []string{"sleep", "600"}, "timeoutMs": 50}},
		}
		for _, c := range refusals {
			if got := h.call(c.tool, c.args).refused(c.code); strings.Contains(fmt.Sprint(got), "hunter2") {
				t.Errorf("%s gave the secret away: %v", c.tool, got)
			}
		}
		h.call("search", mcpArgs{"pattern": "hunter"}).has(mcpArgs{"matches": "[]"})
		if r.Read(outside) != "hunter2" || r.Read(".mcp.json") != "{}" || r.Read("dir/twice") != "a a" || !r.Exists(".env") || r.Exists("big") {
			t.Error("a refused call changed a file")
		}
		h.call("write", mcpArgs{"path": "shared", "content": "the agent's"}).has(nil)
		r.Write("shared", "the user's")
		h.call("undo", nil).refused(spec.UndoConflict).says("conflict: shared")
		h.call("undo", mcpArgs{"force": true}).refused(spec.SchemaInvalid)
		h.call("checkpoint", nil).refused(spec.SchemaInvalid)
		h.call("history", mcpArgs{"paths": []string{"shared"}}).has(nil).says(`call "write shared"`)
		if got := r.Read("shared"); got != "the user's" {
			t.Errorf("the user's edit became %q", got)
		}
		if !r.IsRoot() {
			rig.Must(t, os.Chmod(r.Mkdir("sealed"), 0o555))
			h.call("write", mcpArgs{"path": "sealed/new", "content": ""}).refused(spec.WriteNotAtomic)
		}
		// The proxy's refusal is a notice, since the command itself did run.
		server := httptest.NewServer(http.NotFoundHandler())
		defer server.Close()
		r.Host(`curl -sS "$1"`, server.URL).OK().Says("404")
		h.sh(`curl -fsS --noproxy '' -x "$http_proxy" `+server.URL).has(nil).says("notice (egress): ", "realmctl allow")

		var logged []string
		for line := range strings.Lines(r.Ctl("audit", "--json").OK().Stdout) {
			var l tool.AuditLine
			if rig.Must(t, json.Unmarshal([]byte(line), &l)); l.Client == "mcp" {
				logged = append(logged, l.Tool+" "+string(l.Code))
			}
		}
		for _, c := range refusals {
			// Parameters over the limit never reach the shim.
			if c.code != spec.LimitExceeded && !slices.Contains(logged, c.tool+" "+string(c.code)) {
				t.Errorf("the audit log lacks %s of %s", c.code, c.tool)
			}
		}
		rig.Must(t, os.RemoveAll(r.State+"/audit"))
		r.Write(r.State+"/audit", "in the way")
		h.call("job_start", mcpArgs{"argv": []string{"touch", "ran"}, "waitMs": 60_000}).refused(spec.AuditWriteFailed)
		h.call("status", nil).has(mcpArgs{"state": "active"})
		if r.Exists("ran") {
			t.Error("a job ran off the record")
		}
	})
}

func TestMCPClientsCannotUndoACallThatTheGateDidNotSee(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Ordinary())
	r.SetPolicy(mcpArgs{"writeGate": "off"})
	startMCPHost(r, "sdk").sh("touch built").has(mcpArgs{"exitCode": 0})
	for _, client := range mcpClients {
		startMCPHost(r, client).call("undo", nil).refused(spec.ConfirmationRequired).says("have the user")
	}
	if !r.Exists("built") {
		t.Error("the call was undone")
	}
}

func TestMCPClientsMeetEveryRefusalOfASession(t *testing.T) {
	eachMCPClient(t, func(t *testing.T, r *rig.Rig, client string) {
		r.SetPolicy(mcpArgs{"workspaceRoots": []string{}})
		r.Write("file", "text")
		h := startMCPHost(r, client)
		h.call("status", nil).has(mcpArgs{"state": "unbound"}).says("POLICY_DENIED", "hint: ")
		h.call("read", mcpArgs{"path": "file"}).refused(spec.PolicyDenied)

		r.SetPolicy(mcpArgs{"rootfs": r.Base + "/no-rootfs"})
		h.sh("true").refused(spec.RealmNotActive).says("call the retry tool")
		h.call("status", nil).has(mcpArgs{"state": "error"}).says("rootfs")
		h.call("read", mcpArgs{"path": "file"}).has(mcpArgs{"content": "text"})
		h.call("write", mcpArgs{"path": "file", "content": ""}).refused(spec.RealmNotActive)
		h.call("retry", nil).refused(spec.SandboxStartFailed)
		r.SetPolicy(mcpArgs{"startupBudgetMs": 1})
		h.call("retry", nil).refused(spec.StartupBudgetExceeded)
		r.SetPolicy(nil)

		kill := func(pid int) { rig.Must(t, syscall.Kill(pid, syscall.SIGKILL)) }
		for _, c := range []struct {
			during, after spec.Code
			end           func(shim int)
		}{
			{spec.SandboxLost, spec.RealmNotActive, func(shim int) { kill(rig.Descendants(shim)[0]) }},
			{spec.RealmStopping, spec.RealmUnbound, func(int) { r.Ctl("down").OK() }},
			{spec.ShimUnreachable, spec.RealmUnbound, kill},
		} {
			h.call("retry", nil).has(mcpArgs{"state": "active"})
			h.send(mcpArgs{"name": "exec", "arguments": mcpArgs{"script": "trap '' TERM; touch " + c.during + "; sleep 600"}})
			rig.Eventually(t, "the command runs", func() bool { return r.Exists(string(c.during)) })
			c.end(r.Status().ShimPid)
			h.result().refused(c.during)
			h.sh("true").refused(c.after)
		}
		h.call("retry", nil).has(mcpArgs{"state": "active"})
		h.sh("echo again").has(mcpArgs{"stdout": "again\n"})
	})
}

// mcpSleeps counts the sandbox's `sleep 600` processes.
func mcpSleeps(r *rig.Rig) int {
	return len(slices.DeleteFunc(r.Processes(), func(pid int) bool {
		cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return string(cmdline) != "sleep\x00600\x00"
	}))
}

func TestMCPCancellingKillsTheCommand(t *testing.T) {
	eachMCPClient(t, func(t *testing.T, r *rig.Rig, client string) {
		h := startMCPHost(r, client)
		h.sh("true").has(nil)
		// The client cancels at the first progress notification.
		h.send(mcpArgs{"name": "exec", "arguments": mcpArgs{"script": "sleep 600 & touch started; sleep 600"}, "cancel": true})
		var answer struct {
			Failure  string
			Progress int
		}
		if h.receive(&answer); answer.Failure == "" || answer.Progress != 1 {
			t.Fatalf("got %+v", answer)
		}
		rig.Eventually(t, "the command and its child are dead", func() bool { return mcpSleeps(r) == 0 })
		h.sh("echo next").has(mcpArgs{"stdout": "next\n"})
	})
}

func TestMCPKillingTheHostLeavesNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		first, second := startMCPHost(r, "sdk"), startMCPHost(r, "client-stateless")
		for _, h := range []*mcpHost{first, second} {
			h.call("job_start", mcpArgs{"argv": []string{"sleep", "600"}}).has(mcpArgs{"running": true})
			h.send(mcpArgs{"name": "exec", "arguments": mcpArgs{"argv": []string{"sleep", "600"}}})
		}
		rig.Eventually(t, "all four commands run", func() bool { return mcpSleeps(r) == 4 })
		servers := append(rig.Descendants(first.cmd.Process.Pid), rig.Descendants(second.cmd.Process.Pid)...)

		rig.Must(t, first.cmd.Process.Kill())
		rig.Eventually(t, "only the other host's commands run", func() bool { return mcpSleeps(r) == 2 && r.Status().Clients == 1 })
		if state := r.Status().State; state != tool.Active {
			t.Errorf("the shared session is %s", state)
		}
		rig.Must(t, second.cmd.Process.Kill())
		r.AwaitNothingLeft()
		rig.Eventually(t, "the servers have exited", func() bool { return !slices.ContainsFunc(servers, rig.Alive) })
	})
}
