package fork

import (
	"errors"
	"os"
	"strings"
	"testing"

	"realm/spec"
	changes "realm/spec/change"
)

const oddTree = `mkdir -p d/e gone/in swap empty; seq 40 >text; seq 50 90 >moved; echo x >gone/in/x; echo x >swap/x; echo x >flip; echo x >mode
	printf 'a\0b' >binary; ln -s text link; printf 'caf\351\r\n' >latin; echo x >"$(printf 'new\nline')"; truncate -s 40M large`

const oddWork = `sed -i s/^3$/three/ text; mv moved d/e/moved; rm -r gone swap flip empty; echo now >swap; mkdir flip hollow; echo in >flip/in
	chmod 700 mode d; printf 'c\0d' >binary; ln -sfn /no/where link; printf 'th\351\r\n' >>latin; echo y >"$(printf 'new\nline')"
	echo x >"$(printf 'not\377utf8')"; echo x >'-dash *"'; : >nothing; echo end >>large`

func TestOddFilesSurviveTheRoundTrip(t *testing.T) {
	for name, history := range map[string]string{"no git": "", "git": "; git init -q; echo large >.git/info/exclude; commit; : >.git/info/exclude"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, oddTree+history)
			w.prints(listing, w.agent(listing))
			w.pending()
			w.agent(oddWork)
			w.accepts(Request{})
			w.prints(listing, w.agent(listing))
			w.prints("[ $(du -k large | cut -f1) -lt 1000 ] && echo sparse", "sparse")
			w.pending()
		})
	}
}

func TestDiffAppliesToTheStartingPoint(t *testing.T) {
	w := newWorld(t, oddTree+"; cp -a . ../start")
	w.agent(oddWork)
	w.user("rm -r text d; echo later >latin")
	var patch strings.Builder
	_, leftOut, err := w.open().Diff(t.Context(), Selection{}, &patch)
	w.must(errors.Join(err, os.WriteFile(w.at.Dir+"/../patch", []byte(patch.String()), 0o600)))
	if len(leftOut) != 1 || leftOut[0].Path != "large" {
		t.Errorf("left out: %v", leftOut)
	}
	const files = `find . ! -name large -type f -exec cksum {} \; -o -type l -printf '%p %l\n' | sort; find . -type f -perm -100`
	w.prints("cd ../start; git apply ../patch 2>/dev/null; "+files, w.agent(files))
}

func TestConflictsChangeNothing(t *testing.T) {
	for name, c := range map[string]struct{ user, agent string }{
		"same lines":       {"sed -i s/^5$/a/ f", "sed -i s/^5$/b/ f"},
		"binary":           {`printf '\0' >>f`, "sed -i s/^1$/b/ f"},
		"deleted by you":   {"rm f", "echo more >>f"},
		"deleted by fork":  {"echo more >>f", "rm f"},
		"a link":           {"echo more >>f", "ln -sf other f"},
		"a folder":         {"echo more >>f", "rm f; mkdir f; echo in >f/in"},
		"renamed and gone": {"rm f", "mv f f2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "seq 9 >f; echo old >other")
			w.user(c.user)
			w.agent(c.agent + "; echo new >other")
			w.refuses(Request{}, spec.MergeConflict, `"f`)
			w.accepts(only("other"))
			w.prints("cat other", "new")
			w.accepts(Request{Theirs: true})
			w.prints(listing, w.agent(listing))
			w.pending()
		})
	}
}

func TestMarkersLeaveOtherConflictsInTheFork(t *testing.T) {
	w := newWorld(t, `seq 3 >text; printf '\0' >binary`)
	w.user("sed -i s/2/mine/ text; echo a >>binary")
	w.agent("sed -i s/2/theirs/ text; echo b >>binary")
	w.accepts(Request{Markers: true})
	w.prints("cat text; tr -d '\\0' <binary", "1\n<<<<<<< workspace\nmine\n=======\ntheirs\n>>>>>>> fork try\n3\na")
	w.pending("binary")
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	w := newWorld(t, "mkdir d ../outside; echo old | tee d/f >../outside/f")
	w.agent("echo new | tee d/f >d/g")
	w.user("rm -r d; ln -s ../outside d")
	w.refuses(Request{}, spec.MergeConflict, `"d/`)
	w.refuses(Request{Theirs: true}, spec.MergeConflict, `"d/`)
	w.prints("cat ../outside/*", "old")
}

func TestNothingIsReadThroughALink(t *testing.T) {
	w := newWorld(t, "mkdir d ../outside; echo old >d/f; echo private >../outside/f")
	w.agent(`rm -r d; ln -s "$PWD/../../outside" d; grep -q private d/f`)
	var patch strings.Builder
	_, _, err := w.open().Diff(t.Context(), Selection{Paths: []string{"d/f"}}, &patch)
	if w.must(err); strings.Contains(patch.String(), "private") || !strings.Contains(patch.String(), "deleted file") {
		t.Errorf("the patch is:\n%s", &patch)
	}
}

func TestIgnoredFilesComeOnlyByName(t *testing.T) {
	w := newWorld(t, `git init -q; mkdir -p dist node_modules/p; printf 'dist\nnode_modules\n*.log\n' >.gitignore
		echo old | tee dist/old node_modules/p/i kept.log >source; git add -f kept.log; commit`)
	// A fork cannot hide a change by ignoring its file.
	w.agent("rm -r dist/old node_modules; echo new | tee dist/new new.log kept.log >source; echo source >>.gitignore")
	w.pending(".gitignore", "kept.log", "source")
	w.accepts(only("."))
	w.prints("find dist node_modules *.log -type f", "dist/old\nnode_modules/p/i\nkept.log")
	w.accepts(only("dist", "new.log"))
	w.prints("find dist node_modules *.log -type f", "dist/new\nnode_modules/p/i\nkept.log\nnew.log")
	w.refuses(only("never"), spec.NotFound, "never")
}

func TestHunksComeOneByOne(t *testing.T) {
	w := newWorld(t, "seq 30 >f")
	w.agent("sed -i 's/^2$/two/; s/^4$/four/; s/^25$/late/' f; chmod +x f; mkdir d; echo new >d/new")
	w.user("sed -i s/^15$/mine/ f")
	hunks, err := w.open().Hunks(t.Context(), Selection{})
	if w.must(err); len(hunks) != 4 || len(hunks[2].Parts) != 2 {
		t.Fatalf("the hunks are %q", hunks)
	}
	w.accepts(Request{Hunks: append(hunks[2].Parts[1].IDs, hunks[0].IDs...)})
	w.prints("grep '[a-z]' f d/new -h; stat -c %a f", "four\nmine\nnew\n644")
	w.refuses(Request{Hunks: hunks[3].IDs}, spec.LockConflict, "has changed since")
	w.pending("f")
	w.accepts(Request{})
	w.prints("grep '[a-z]' f; stat -c %a f", "two\nfour\nmine\nlate\n755")
}

func TestAcceptedWorkIsTheUsersToChange(t *testing.T) {
	w := newWorld(t, "seq 9 >f")
	w.agent("sed -i s/1/one/ f; echo new >new")
	w.accepts(Request{})
	w.user("sed -i s/one/1/ f; rm new")
	w.agent("sed -i s/9/nine/ f")
	w.accepts(Request{})
	w.prints("ls; grep '[a-z]' f", "f\nnine")
	w.accepts(Request{Selection: Selection{FromStart: true}})
	w.prints(listing, w.agent(listing))
}

func TestSaveDuringAnAcceptIsKept(t *testing.T) {
	w := newWorld(t, "seq 9 >f")
	w.agent("sed -i s/1/one/ f")
	f := w.open()
	p, err := f.Plan(t.Context(), Request{})
	w.must(err)
	w.user("echo saved >>f")
	if err := f.Apply(t.Context(), p, nil, atOnce); spec.CodeOf(err) != spec.LockConflict {
		t.Fatalf("the accept gave %v", err)
	}
	w.pending("f")
	w.accepts(Request{})
	w.prints("grep '[a-z]' f", "one\nsaved")
}

// The observer's panic stands for a kill just before, or just after, each change.
func TestAcceptThatStopsAnywhereCanBeFinished(t *testing.T) {
	prepare := func() *world {
		w := newWorld(t, "mkdir swap; seq 40 >text; seq 50 90 >moved; echo x | tee swap/x >flip; git init -q; commit")
		w.agent("sed -i s/^3$/three/ text; mv moved there; rm -r swap flip; echo now >swap; mkdir flip; echo in >flip/in; commit")
		w.user("sed -i s/^30$/mine/ text; sed -i s/^60$/mine/ moved")
		return w
	}
	whole := prepare()
	whole.accepts(Request{Commits: true})
	// Each change has a moment before it and one after, so an odd stride meets both kinds.
	stride := 3
	if os.Getenv("REALM_LONG") != "" {
		stride = 1
	}
	for stop, stopped := 0, true; stopped; stop += stride {
		w := prepare()
		f, moments := w.open(), 0
		p, err := f.Plan(t.Context(), Request{Commits: true})
		w.must(err)
		pass := func(bool) {
			if moments++; moments > stop {
				panic("killed")
			}
		}
		func() {
			defer func() { stopped = recover() != nil }()
			w.must(f.Apply(t.Context(), p, func(changes.Op, string, string) func(bool) { pass(false); return pass }, atOnce))
		}()
		if !stopped && stop < 20 {
			t.Fatalf("an accept has only %d moments", stop)
		}
		w.accepts(Request{Commits: true})
		w.prints(listing+"; git fsck --no-dangling; git rev-parse realm/try", whole.user(listing)+"\n"+w.agent("git rev-parse HEAD"))
		if s := w.pending(); s.Commits != 0 {
			t.Errorf("after a stop at %d, %d commits are pending", stop, s.Commits)
		}
	}
}

func TestLostContentIsNoChange(t *testing.T) {
	w := newWorld(t, "seq 9 >f")
	f := w.open()
	// As after a loss of power: the times are those of the copy, which was longer.
	longer := f.start["f"]
	longer.Size++
	f.start["f"] = longer
	p, err := f.Plan(t.Context(), Request{})
	if w.must(err); len(p.Changes) != 0 || len(p.LeftOut) != 1 {
		t.Errorf("the plan has %v, and leaves out %v", p.Changes, p.LeftOut)
	}
}

func TestDamagedStartIsAnError(t *testing.T) {
	for _, name := range []string{startFile, repositoriesFile, ledgerFile} {
		w := newWorld(t, "echo x >f")
		w.agent(": >../" + name)
		if _, err := Open(w.at, w.origin); spec.CodeOf(err) != spec.StateUnusable {
			t.Errorf("with an empty %s: %v", name, err)
		}
	}
}

func TestHintOffersTheirsOnlyWhereItHelps(t *testing.T) {
	w := newWorld(t, "mkdir d; echo 1 >d/f; echo '*.o' >.gitignore")
	w.agent("rm -r d; echo file >d")
	w.user("echo mine >d/f.o")
	_, err := w.accept(Request{Theirs: true})
	if spec.CodeOf(err) != spec.MergeConflict || strings.Contains(spec.Classify(err, "").Hint, "--theirs") {
		t.Errorf("the accept gave %#v", err)
	}
}

func TestAnEmptyFolderConflictsWithNothing(t *testing.T) {
	w := newWorld(t, "echo 1 >a")
	w.agent("mkdir -p new/empty; echo 2 >a")
	w.user("echo mine >new")
	w.accepts(Request{})
	w.prints("cat a new", "2\nmine")
}
