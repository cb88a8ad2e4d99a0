package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

func auditLines(r *rig.Rig, args ...string) []tool.AuditLine {
	r.T.Helper()
	var lines []tool.AuditLine
	for text := range strings.Lines(r.Ctl(append([]string{"audit", "--json"}, args...)...).OK().Stdout) {
		var line tool.AuditLine
		rig.Must(r.T, json.Unmarshal([]byte(text), &line))
		lines = append(lines, line)
	}
	return lines
}

func auditFile(r *rig.Rig) string {
	r.T.Helper()
	files, _ := filepath.Glob(r.State + "/audit/*.jsonl")
	if len(files) != 1 {
		r.T.Fatalf("audit files: %q", files)
	}
	return files[0]
}

func TestAuditRecordsCallsAndRefusalsAcrossSessions(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("run", "--", "echo", "first\x1b[2J").OK()
		r.Ctl("exec", "--timeout", "100000h", "--", "second").Refused(spec.SchemaInvalid)
		r.Ctl("exec", "--", "false").Exits(1)
		var got []string
		for _, line := range auditLines(r) {
			if line.Tool == "exec" {
				got = append(got, line.Phase+" "+line.Outcome)
			}
		}
		want := []string{"admission ok", "result ok", "admission refused", "result refused", "admission ok", "result ok"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		r.Ctl("audit", "--since", "1h").OK().Says("echo first", "SCHEMA_INVALID", "exit 1").Omits("\x1b")
		if late := auditLines(r, "--since", "2999-01-01"); len(late) > 0 {
			t.Errorf("got %v", late)
		}
		r.Ctl("audit", "--since", "yesterday").Exits(2)

		followed := r.Start(r.Command("realmctl", "audit", "--follow"))
		r.Ctl("exec", "--", "echo", "followed").OK()
		for line := ""; !strings.Contains(line, "echo followed"); {
			var err error
			line, err = followed.ReadString('\n')
			rig.Must(t, err)
		}

		r.Ctl("audit", "verify").OK()
		r.Write(auditFile(r), strings.Replace(r.Read(auditFile(r)), `"false"`, `"true"`, 1))
		r.Ctl("audit", "verify").Exits(1).Refused(spec.AuditBroken).Says("edited")
	})
}

func TestAuditShowsAnUnknownOutcome(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		expectLine(t, r.Start(r.Command("realmctl", "exec", "--", "sh", "-c", "echo ready; sleep 300")), "ready")
		r.Ctl("audit").Says("running")
		rig.Must(t, syscall.Kill(r.Status().ShimPid, syscall.SIGKILL))
		r.Write(auditFile(r), r.Read(auditFile(r))+`{"v":1,"se`)
		r.Inside("true").OK()
		r.Ctl("audit").OK().Says("outcome unknown", "torn line")
		r.Ctl("audit", "verify").OK()
	})
}

func TestLogsHoldNoSecrets(t *testing.T) {
	const secret = "correct-horse"
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"env": map[string]string{"FROM_POLICY": secret}})
		r.Ctl("exec", "--", "echo", "--token", secret, "API_KEY="+secret, "https://me:"+secret+"@example.com/").OK().Says(secret)
		r.Inside("echo " + secret + "; env").OK()
		r.Feed(secret, "exec", "--", "cat").Prints(secret)
		r.Somewhere("echo", r.State+"/audit")
		r.Nowhere(secret, r.State)
	})
}

func TestFailedAuditStopsTheCall(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside("true").OK()
		dir := r.State + "/audit"
		block := func() {
			rig.Must(t, os.RemoveAll(dir))
			r.Write(dir, "in the way")
		}
		block()
		r.Inside("touch ran").Exits(125).Refused(spec.AuditWriteFailed)
		if r.Exists("ran") {
			t.Fatal("the command ran with no admission line")
		}
		rig.Must(t, os.Remove(dir))

		var stderr strings.Builder
		command := r.Command("realmctl", "exec", "--", "sh", "-c", "echo ready; until [ -e go ]; do sleep 0.02; done; touch ran")
		command.Stderr = &stderr
		expectLine(t, r.Start(command), "ready")
		block()
		r.Write("go", "")
		if _ = command.Wait(); !strings.Contains(stderr.String(), "AUDIT_WRITE_FAILED: the call took effect") || !r.Exists("ran") {
			t.Errorf("%v: %s", command.ProcessState, &stderr)
		}
		rig.Must(t, os.Remove(dir))
	})
}
