package agent

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"realm/shim/tool"
	"realm/spec"
)

func find(t *testing.T, name string) Tool {
	i := slices.IndexFunc(Tools(), func(t Tool) bool { return t.Name == name })
	if i < 0 {
		t.Fatalf("no tool %s", name)
	}
	return Tools()[i]
}

func TestSchemasNameWhatAModelMustAndMaySend(t *testing.T) {
	for name, want := range map[string]struct{ required, optional []string }{
		"exec":     {nil, []string{"argv", "script", "cwd", "stdin", "timeoutMs"}},
		"write":    {[]string{"path", "content"}, []string{"encoding", "ifMatchSha256"}},
		"edit":     {[]string{"path", "edits"}, []string{"ifMatchSha256"}},
		"job_stop": {[]string{"handle"}, nil},
		"undo":     {nil, []string{"to", "step", "paths", "dryRun"}},
		"status":   {},
	} {
		input := find(t, name).Input
		if !slices.Equal(input.Required, want.required) || len(input.Properties) != len(want.required)+len(want.optional) {
			t.Errorf("%s requires %v of %d keys, want %v", name, input.Required, len(input.Properties), want)
		}
		for _, key := range want.optional {
			if input.Properties[key] == nil {
				t.Errorf("%s lacks %s", name, key)
			}
		}
	}
}

func TestText(t *testing.T) {
	for _, c := range []struct {
		tool  string
		value any
		err   error
		want  string
	}{
		{"exec", tool.ExecResult{Stdout: "out", Stderr: "err\n", ExitCode: 3}, nil, "out\n[stderr]\nerr\n[exit code 3]"},
		{"exec", tool.ExecResult{Notices: []spec.Notice{{Kind: "egress", Message: "m", Hint: "h"}}}, nil, "[exit code 0]\nnotice (egress): m\nhint: h"},
		{"exec", tool.ExecResult{Stdout: "so far", ExitCode: 137}, spec.Errorf(spec.SandboxLost, "r").WithHint("h"), "SANDBOX_LOST: r\nhint: h\nso far\n[exit code 137]"},
		{"list", tool.ListResult{Entries: []tool.Entry{{Name: "a\nb", Kind: tool.KindFile}, {Name: "d", Kind: tool.KindDirectory}}}, nil, "\"a\\nb\"\nd/"},
		{"read", tool.ReadResult{Status: tool.Absent}, nil, "[absent: there is nothing at this path]"},
		{"of a newer shim", map[string]int{"n": 1}, nil, `{"n":1}`},
	} {
		value, _ := json.Marshal(c.value)
		if got := (Result{Tool: c.tool, Value: value, Err: forModel(c.err)}).Text(); got != c.want {
			t.Errorf("%s: got %q, want %q", c.tool, got, c.want)
		}
	}
}

func TestHintsNeverTellAModelToRunRealmctl(t *testing.T) {
	for _, code := range []spec.Code{
		spec.RealmUnbound, spec.RealmNotActive, spec.RealmInvalidTransition, spec.PolicyDenied, spec.EgressDenied,
		spec.StartupBudgetExceeded, spec.SandboxStartFailed, spec.SandboxLost, spec.ShimUnreachable,
	} {
		hint := forModel(spec.Errorf(code, "reason")).Hint
		if before, _, found := strings.Cut(hint, "`realmctl"); found && strings.Count(before, "the user") != 1 {
			t.Errorf("%s: %s", code, hint)
		}
	}
}

func TestOnlyAGoodExecGetsTheDefaultTimeout(t *testing.T) {
	for given, want := range map[string]string{
		`{"argv":["x"]}`:               `{"argv":["x"],"timeoutMs":120000}`,
		`{"argv":["x"],"timeoutMs":5}`: `{"argv":["x"],"timeoutMs":5}`,
		`{"argv":["x"],"env":{}}`:      `{"argv":["x"],"env":{}}`,
	} {
		if got, _ := json.Marshal(withTimeout(json.RawMessage(given))); string(got) != want {
			t.Errorf("%s became %s", given, got)
		}
	}
}
