package guard

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/gitdir"
	"realm/spec"
	"realm/spec/change"
)

type kinds = map[string]spec.MaskKind

const hide = spec.MaskHide

func TestCredentialsAreMaskedUnderEveryName(t *testing.T) {
	f := newFixture(t, `echo s >.env; ln .env second; echo s >target; mkdir a; ln -s ../target a/.env; echo x >plain
		mkdir -p node_modules/p; echo example >node_modules/p/.env`)
	f.masked(kinds{".env": hide, "second": hide, "target": hide, "plain": "", "node_modules/p/.env": ""})
	if !strings.Contains(f.excludes, "/.env\n") {
		t.Errorf("git inside ignores only %q", f.excludes)
	}
	f.host("mkdir new; echo s >new/.env; ln .env third")
	f.masked(kinds{"new/.env": hide, "third": hide})
}

func TestACommittedCredentialIsReadableUntilItDiffers(t *testing.T) {
	f := newFixture(t, "git init -q; echo test >.env; git add .env")
	f.masked(kinds{".env": ""})
	f.host("echo real secret >.env")
	f.masked(kinds{".env": hide})
}

func TestACommandsOwnCredentialIsReadableUntilTheHostChangesIt(t *testing.T) {
	f := newFixture(t, "")
	if !f.write(".env", "made inside") {
		t.Fatal("refused")
	}
	f.end()
	f.masked(kinds{".env": ""})
	f.restart()
	f.masked(kinds{".env": ""})
	f.host("echo real secret >>.env")
	f.masked(kinds{".env": hide})
}

func TestACredentialThatTheHostMovesStaysHiddenInLaterSessions(t *testing.T) {
	f := newFixture(t, "echo s >.env; mkdir node_modules", ungatedSession)
	f.host("ln .env node_modules/.env")
	f.masked(kinds{"node_modules/.env": hide})
	f.host("rm .env")
	f.restart()
	f.masked(kinds{"node_modules/.env": hide})
}

func TestMasksThatFailAreTriedAgain(t *testing.T) {
	f := newFixture(t, "")
	f.host("echo s >.env")
	f.broken = errors.New("the mounter is gone")
	if err := f.Begin(2, true); !errors.Is(err, f.broken) {
		t.Errorf("a call began with %v", err)
	}
	f.broken = nil
	f.masked(kinds{".env": hide})
}

func TestRulings(t *testing.T) {
	f := newFixture(t, "git init -q; echo s >.env; echo x >plain; mkdir sub ours; git config core.hooksPath ours")
	for _, c := range []struct {
		op         change.Op
		name, from string
		want       unix.Errno
	}{
		{change.Create, "new", "", 0},
		{change.Rename, "sub/moved", "plain", 0},
		{change.Create, ".envrc", "", unix.EACCES},
		{change.Rename, ".envrc", "plain", unix.EACCES},
		{change.Link, ".envrc", "plain", unix.EACCES},
		{change.Create, ".git/hooks/pre-commit", "", unix.EACCES},
		{change.Create, "ours/pre-commit", "", unix.EACCES},
		{change.Remove, ".env", "", unix.EACCES},
		{change.Link, "copy", ".env", unix.EACCES},
		{change.Create, hostfs.TempName("plain"), "", unix.EACCES},
	} {
		if got := f.ask(c.op, c.name, c.from).Errno; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAClaimFollowsTheUsersGitConfig(t *testing.T) {
	f := newFixture(t, "git init -q; mkdir ours")
	for _, step := range []struct {
		script string
		want   bool
	}{{"true", true}, {"git config core.hooksPath ours", false}, {"git config --unset core.hooksPath", true}} {
		f.host(step.script)
		if f.must(f.Refresh()); (f.ask(change.Create, "ours/pre-commit", "").Errno == 0) != step.want {
			t.Errorf("after %s: want it allowed %v", step.script, step.want)
		}
	}
}

func TestARefusalIsToldOnceAndOnlyToItsCall(t *testing.T) {
	f := newFixture(t, "")
	f.must(f.Begin(2, true))
	f.write(".envrc", "x")
	f.write(".envrc", "x")
	others, own := f.Notices(2), f.end()
	if len(others) != 0 || len(own) != 1 || !strings.Contains(own[0].Hint, `"protectAllow": ["./.envrc"]`) || len(f.events) != 1 || f.events[0].Code != spec.ProtectedPathDenied {
		t.Errorf("the other call heard %v, its own %v, and the log %v", others, own, f.events)
	}
}

func TestAFloodOfRefusalsIsCounted(t *testing.T) {
	f := newFixture(t, "")
	for i := range maxNotices + 5 {
		f.ask(change.Create, fmt.Sprint(".vscode/", i), "")
	}
	if got := f.end(); len(got) != maxNotices+1 || !strings.Contains(got[maxNotices].Message, "5 more") || len(f.events) != maxNotices+5 {
		t.Errorf("got %d notices and %d events", len(got), len(f.events))
	}
}

func TestStagedContentReachesTheFileOnlyIfItPasses(t *testing.T) {
	f := newFixture(t, "echo s >.env; printf old >CLAUDE.md")
	if !f.write("CLAUDE.md", "see @.env") || len(f.Notices(call)) != 1 {
		t.Error("the open must succeed, and a notice tell of the dropped content")
	}
	f.prints("cat CLAUDE.md", "old")
	f.write("AGENTS.md", "see @.env")
	f.prints("ls", "CLAUDE.md")
	f.write("CLAUDE.md", "be brief")
	f.prints("cat CLAUDE.md", "be brief")
}

func TestAWriteReachesNoNameOutsideTheWorkspace(t *testing.T) {
	f := newFixture(t, "printf old >../store; ln ../store shared; printf old >a; ln a b")
	f.write("shared", "new")
	f.write("a", "new")
	f.prints("cat ../store shared a b", "oldnewnewnew")
}

func TestAProtectedFileThatACheckoutRemovesAndDoesNotWriteIsPutBack(t *testing.T) {
	f := newFixture(t, "git init -q; echo mine >.envrc; git add .; git commit -qm 1; touch .git/index.lock")
	if errno := f.ask(change.Remove, ".envrc", "").Errno; errno != 0 {
		t.Fatal(errno)
	}
	f.must(os.Remove(f.root + "/.envrc"))
	if notices := f.end(); len(notices) != 1 {
		t.Errorf("got %v", notices)
	}
	f.prints("cat .envrc", "mine")
}

func TestOnlyADotEnvHasAStandInAndGitCannotStoreIt(t *testing.T) {
	f := newFixture(t, "git init -q; echo API_KEY=hunter2hunter2 >.env; echo s >.netrc", withStandIns)
	f.masked(kinds{".env": spec.MaskStandIn, ".netrc": hide})
	text := f.masks[".env"].Content
	if !strings.Contains(text, "API_KEY=") || strings.Contains(text, "hunter2") {
		t.Errorf("the stand-in is %q", text)
	}
	f.host("touch .git/objects/tmp_obj")
	for content, want := range map[string]unix.Errno{text: unix.EACCES, "other": 0} {
		id := gitdir.BlobIDs([]byte(content))[0]
		f.host("mkdir -p .git/objects/" + id[:2])
		if got := f.ask(change.Link, ".git/objects/"+id[:2]+"/"+id[2:], ".git/objects/tmp_obj").Errno; got != want {
			t.Errorf("storing %q: got %v", content, got)
		}
	}
}

func TestWithoutTheGateANewPathIsQuarantinedOnlyDuringABlamedCall(t *testing.T) {
	f := newFixture(t, "mkdir .config; touch .config/mise.toml", ungatedSession)
	f.host("echo planted >.envrc")
	if notices := f.end(); len(notices) != 1 || notices[0].Kind != KindQuarantine {
		t.Errorf("got %v", notices)
	}
	f.host("touch .mcp.json")
	f.masked(kinds{".config/mise.toml": spec.MaskReadOnly, ".config": spec.MaskPin, ".mcp.json": spec.MaskReadOnly, ".envrc": ""})
	f.prints("ls -A", ".config\n.mcp.json")
	records, err := f.options.Quarantine.List()
	f.must(err, f.Begin(call, true))
	f.must(f.Restore(records[0]))
	f.masked(kinds{".envrc": spec.MaskReadOnly})
	f.prints("cat .envrc", "planted")
}

func TestAMountIsGuardedWhereItShows(t *testing.T) {
	f := newFixture(t, "mkdir ../data; echo s >../data/.env")
	m := spec.Mount{Source: f.top + "/data", Target: "/data"}
	f.must(f.AddMount(m))
	f.masked(kinds{"/data/.env": hide})
	during := f.Locate("/data/x")
	if f.RemoveMount(m); during != m.Source+"/x" || f.Locate("/data/x") != "" {
		t.Errorf("it led to %q, and now to %q", during, f.Locate("/data/x"))
	}
}

func TestWhyAndTheFileToolsAgree(t *testing.T) {
	f := newFixture(t, "echo s >.env; ln .env second; touch .envrc plain")
	for name, want := range map[string]string{".env": Hidden, "second": Hidden, ".envrc": ReadOnly, "plain": Writable} {
		o, got := hostfs.Object{Path: name, Stat: f.place(name).Stat, Head: func() []byte { return nil }}, Writable
		if f.Judge().MayRead(o) != nil {
			got = Hidden
		} else if f.Judge().MayWrite(o) != nil {
			got = ReadOnly
		}
		if e := f.Explain(name); got != want || e.FileTools != want || e.Commands != want {
			t.Errorf("%s is %s to the tools, and why says %+v", name, got, e)
		}
	}
}

func TestOnlyAForksRulesKnowAnOrigin(t *testing.T) {
	for fork, want := range map[bool]string{true: "/inside", false: ""} {
		if got := hostOf(Options{Root: "/root", Inside: "/inside", Fork: fork}).Origin; got != want {
			t.Errorf("fork %v: got %q", fork, got)
		}
	}
}
