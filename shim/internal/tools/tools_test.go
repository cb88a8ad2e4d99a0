package tools

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"realm/internal/cause"
	"realm/shim/internal/dispatch"
	"realm/shim/internal/session/sessiontest"
	"realm/shim/tool"
	"realm/spec"
)

// fixture has the real tools on a session with no container. Its mode is
// advisory, so the file tools work.
type fixture struct {
	*sessiontest.Session
	t          *testing.T
	dispatcher *dispatch.Dispatcher
	user       bool
}

func newFixture(t *testing.T, policy ...string) *fixture {
	s := sessiontest.New(t, policy...)
	return &fixture{Session: s, t: t, dispatcher: dispatch.New(s.Session, Table()), user: true}
}

func (f *fixture) call(name, params string) (any, error) {
	return f.dispatcher.Dispatch(f.t.Context(), &dispatch.Call{Tool: name, Params: []byte(params), User: f.user, Client: &dispatch.Client{}, Progress: func(string) {}})
}

func (f *fixture) ok(name, params string) any {
	f.t.Helper()
	value, err := f.call(name, params)
	if err != nil {
		f.t.Fatalf("%s %s: %v", name, params, err)
	}
	return value
}

// refused also requires that the call was not admitted.
func (f *fixture) refused(name, params string, code spec.Code) any {
	f.t.Helper()
	value, err := f.call(name, params)
	if spec.CodeOf(err) != code || !strings.HasSuffix(f.Outcomes(), fmt.Sprintf("admission refused %s, result refused %[1]s", code)) {
		f.t.Errorf("%s %.100s: got %v, want the refusal %s", name, params, err, code)
	}
	return value
}

func (f *fixture) holds(name, want string) {
	f.t.Helper()
	if got := f.Read(name); got != want {
		f.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

// A new tool is an agent's unless it says otherwise, so this list is a second look.
func TestAgentsHaveOnlyTheseTools(t *testing.T) {
	f := newFixture(t)
	f.user = false
	var got []string
	for _, name := range slices.Sorted(maps.Keys(Table())) {
		if _, err := f.call(name, `{"unknown": 1}`); !strings.Contains(err.Error(), "there is no tool") && name != cause.Tool {
			got = append(got, name)
		}
	}
	if want := "diff edit exec history job_output job_start job_stop list read remove retry search status undo write"; strings.Join(got, " ") != want {
		t.Errorf("agents have %v; add a new tool to this test's list, or make it UserOnly", got)
	}
}

func TestRefusalsComeBeforeAdmission(t *testing.T) {
	f := newFixture(t)
	f.Write("a", "one")
	f.Write("dir/b", "two")
	f.Write(".env", "KEY=secret")
	for _, c := range []struct {
		tool, params string
		want         spec.Code
	}{
		{"exec", `{}`, spec.SchemaInvalid},
		{"exec", `{"script": "true"}`, spec.ShellNotAllowed},
		{"exec", `{"argv": ["a\u0000"]}`, spec.SchemaInvalid},
		{"exec", `{"argv": ["` + strings.Repeat("x", maxArgBytes+1) + `"]}`, spec.LimitExceeded},
		{"exec", `{"argv": ["true"], "cwd": ".."}`, spec.PathEscape},
		{"exec", `{"argv": ["true"]}`, spec.RealmNotActive},
		{"job_start", `{"argv": ["true"], "waitMs": -1}`, spec.SchemaInvalid},
		{"job_start", `{"argv": ["true"]}`, spec.RealmNotActive},
		{"job_output", `{"handle": "job-x"}`, spec.NotFound},
		{"job_stop", `{"handle": "job-x"}`, spec.NotFound},
		{"read", `{"path": "../policy"}`, spec.PathEscape},
		{"read", `{"path": ".env"}`, spec.CredentialPathDenied},
		{"search", `{"pattern": "("}`, spec.SchemaInvalid},
		{"search", `{"glob": "` + strings.Repeat("{a,b}", 20) + `"}`, spec.LimitExceeded},
		{"write", `{"path": "a"}`, spec.SchemaInvalid},
		{"write", `{"path": ".envrc", "content": "x"}`, spec.ProtectedPathDenied},
		{"write", `{"path": "a", "content": "x", "ifMatchSha256": "` + strings.Repeat("0", 64) + `"}`, spec.LockConflict},
		{"edit", `{"path": "a", "edits": [{"old": "one"}]}`, spec.SchemaInvalid},
		{"edit", `{"path": "dir", "edits": [{"old": "a", "new": "b"}]}`, spec.WrongFileType},
		{"remove", `{"path": "dir/."}`, spec.SchemaInvalid},
		{"undo", `{"step": 1, "to": "x"}`, spec.SchemaInvalid},
		{"undo", `{}`, spec.NotFound},
		{"checkpoint", `{"name": "12"}`, spec.SchemaInvalid},
		{"fork_new", `{"name": "../x"}`, spec.SchemaInvalid},
		{"fork_accept", `{"name": "absent"}`, spec.NotFound},
		{"forward", `{"port": 70000}`, spec.SchemaInvalid},
		{"approve", `{}`, spec.SchemaInvalid},
		{"approve_answer", `{"id": 1, "answer": "once"}`, spec.NotFound},
		{"quarantine_restore", `{"id": "x"}`, spec.NotFound},
	} {
		f.refused(c.tool, c.params, c.want)
	}
	f.holds("a", "one")
	f.holds(".envrc", "")
}

func TestNoToolChangesAnythingWithoutItsAdmissionLine(t *testing.T) {
	changes := [][2]string{
		{"write", `{"path": "new", "content": "x"}`},
		{"edit", `{"path": "a", "edits": [{"old": "two", "new": "three"}]}`},
		{"remove", `{"path": "a"}`},
		{"undo", `{}`},
		{"fork_new", `{"name": "second"}`},
		{"fork_accept", `{"name": "first"}`},
	}
	for _, c := range changes {
		for _, broken := range []bool{true, false} {
			f := newFixture(t)
			f.ok("write", `{"path": "a", "content": "two"}`)
			tree := f.ok("fork_new", `{"name": "first"}`).(tool.Fork).Path
			if err := os.WriteFile(tree+"/new", []byte("the fork's"), 0o644); err != nil {
				t.Fatal(err)
			}
			state := func() string { return fmt.Sprint(f.Read("a"), f.Read("new"), len(f.Dir.Forks(""))) }
			before := state()
			if broken {
				f.BreakLog()
			}
			_, err := f.call(c[0], c[1])
			if (state() == before) != broken || (err != nil) != broken || broken && spec.CodeOf(err) != spec.AuditWriteFailed {
				t.Errorf("%s, with the log broken %v: got %v, and went from %q to %q", c[0], broken, err, before, state())
			}
		}
	}
}

func TestFileToolsMakeStepsThatUndoReverts(t *testing.T) {
	f := newFixture(t)
	f.ok("write", `{"path": "dir/a", "content": "one one"}`)
	if got := f.ok("edit", `{"path": "dir/a", "edits": [{"old": "one", "new": "two", "all": true}]}`).(*tool.WriteResult); got.Replacements != 2 || got.Warning == "" {
		t.Errorf("got %+v", got)
	}
	f.ok("remove", `{"path": "dir", "recursive": true}`)
	var steps []string
	for _, step := range f.ok("history", "").(*tool.HistoryResult).Checkpoints {
		steps = append(steps, step.Summary)
	}
	if got := strings.Trim(strings.Join(steps, ", "), ", "); got != "write dir/a, edit dir/a, remove dir" {
		t.Errorf("the steps are %q", got)
	}
	f.ok("undo", `{"dryRun": true}`)
	f.holds("dir/a", "")
	f.ok("undo", "")
	f.holds("dir/a", "two two")
}

func TestARefusedUndoSaysWhatIsInTheWay(t *testing.T) {
	f := newFixture(t)
	f.ok("write", `{"path": "a", "content": "the tool's"}`)
	f.Write("a", "the user's")
	if got := f.refused("undo", "", spec.UndoConflict).(*tool.UndoResult); len(got.Conflicts) != 1 {
		t.Errorf("got %+v", got)
	}
	f.user = false
	f.refused("undo", `{"force": true}`, spec.SchemaInvalid)
	f.holds("a", "the user's")
}

func TestLookingAtAnAbsentPathIsNoError(t *testing.T) {
	f := newFixture(t)
	got := []tool.Presence{
		f.ok("read", `{"path": "no/such"}`).(*tool.ReadResult).Status,
		f.ok("list", `{"path": "no"}`).(*tool.ListResult).Status,
		f.ok("search", `{"path": "no", "glob": "*"}`).(*tool.SearchResult).Status,
		f.ok("remove", `{"path": "no"}`).(*tool.RemoveResult).Status,
	}
	if got = slices.Compact(got); len(got) != 1 || got[0] != tool.Absent {
		t.Errorf("got %v", got)
	}
}

func TestReadCutsBetweenCharacters(t *testing.T) {
	f := newFixture(t)
	f.Write("a", "aéé")
	if got := f.ok("read", `{"path": "a", "maxBytes": 4}`).(*tool.ReadResult); got.Content != "aé" || !got.Truncated {
		t.Errorf("got %+v", got)
	}
}

func TestAHintQuotesTheHiddenFilesName(t *testing.T) {
	f := newFixture(t)
	f.Write("a $(b)/.env", "KEY=secret")
	f.Judge()
	notices := causes(f.Session.Session, cause.Clues{Denied: []string{"a $(b)/.env"}})
	if len(notices) != 1 || !strings.Contains(notices[0].Hint, "`realmctl why 'a $(b)/.env'`") {
		t.Errorf("got %+v", notices)
	}
}

func TestANoticeOfAPathDoesNotShowWhetherItExists(t *testing.T) {
	f := newFixture(t)
	path := os.Getenv("HOME") + "/notes"
	ask := func() string { return fmt.Sprint(causes(f.Session.Session, cause.Clues{Missing: []string{path}})) }
	absent := ask()
	if err := os.WriteFile(path, nil, 0o600); err != nil || ask() != absent || !strings.Contains(absent, "outside the workspace") {
		t.Errorf("got %s, then %s, %v", absent, ask(), err)
	}
}
