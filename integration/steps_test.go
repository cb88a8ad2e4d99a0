package integration

import (
	"bufio"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// stepsOf lists the steps that touched the paths, or all steps.
func stepsOf(r *rig.Rig, paths ...string) []tool.Checkpoint {
	r.T.Helper()
	return slices.DeleteFunc(checkpointsOf(r, paths...), func(c tool.Checkpoint) bool { return c.Kind != "call" })
}

// stepWith returns the id of the one step whose summary holds text.
func stepWith(r *rig.Rig, text string) string {
	r.T.Helper()
	all := stepsOf(r)
	found := slices.DeleteFunc(slices.Clone(all), func(c tool.Checkpoint) bool { return !strings.Contains(c.Summary, text) })
	if len(found) != 1 {
		r.T.Fatalf("want one step with %q among %+v", text, all)
	}
	return strconv.Itoa(found[0].ID)
}

// openCall is one command that runs each line that it is sent.
type openCall struct {
	r    *rig.Rig
	in   io.WriteCloser
	out  *bufio.Reader
	wait func() error
}

func startCall(r *rig.Rig, name string) *openCall {
	r.T.Helper()
	cmd := r.Command("realmctl", "exec", "--", "sh", "-c", ": "+name+`; while read -r line; do eval "$line"; echo $?; done`)
	in, err := cmd.StdinPipe()
	rig.Must(r.T, err)
	return &openCall{r, in, r.Start(cmd), cmd.Wait}
}

func (c *openCall) run(line string) {
	c.r.T.Helper()
	_, err := io.WriteString(c.in, line+"\n")
	rig.Must(c.r.T, err)
	expectLine(c.r.T, c.out, "0")
}

func (c *openCall) end() {
	rig.Must(c.r.T, c.in.Close())
	rig.Must(c.r.T, c.wait())
}

func TestStepHoldsExactlyItsOwnChanges(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host("echo 1 >first; echo 1 >second").OK()
		first, second := startCall(r, "alpha"), startCall(r, "beta")
		first.run("echo 2 >first")
		second.run("echo 2 >second")
		r.Write("mine", "draft\n")
		for _, step := range stepsOf(r) {
			if !step.Running || step.By != "cli" || len(step.Paths) != 1 {
				t.Errorf("while it runs: %+v", step)
			}
		}
		first.end()
		second.end()
		r.Ctl("diff", "--step", stepWith(r, "alpha")).OK().Says("a/first").Omits("second").Omits("mine")
		r.Ctl("undo", "--step", stepWith(r, "alpha")).OK()
		r.Host("cat first second mine").Prints("1\n2\ndraft")
		if steps := stepsOf(r, "second"); len(steps) != 1 || !strings.Contains(steps[0].Summary, "beta") {
			t.Errorf("the history of one path: %+v", steps)
		}
		r.Ctl("history", "mine").Prints("no step on record has touched that")
	})
}

func TestEachCommandOfAShellIsAStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("seed", "seed\n")
		term := startOnTerminal(t, r, r.Command("realmctl", "shell"))
		for i, line := range []string{"cp seed one", "cp seed two", "mv one three"} {
			term.send(line + "; echo done-$((" + strconv.Itoa(i) + "))\n")
			term.expect("done-" + strconv.Itoa(i))
		}
		if steps := stepsOf(r); len(steps) != 3 || steps[0].By != "cli/bash" {
			t.Fatalf("got %+v", steps)
		}
		r.Ctl("undo", "--step", stepWith(r, "cp seed two")).OK()
		r.Host("ls").Prints("seed\nthree")
	})
}

func TestJobsAndDetachedProcessesMakeSteps(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		host := startMCPHost(r, mcpClients[0])
		host.call("job_start", mcpArgs{"script": "until [ -e go ]; do sleep 0.02; done; echo 1 >by-job; sleep 300"})
		r.Inside(`setsid sh -c 'until [ -e go ]; do sleep 0.02; done; echo 1 >by-daemon' >/dev/null 2>&1 &`).OK()
		r.Write("go", "")
		rig.Eventually(r.T, "both have written", func() bool { return len(stepsOf(r)) == 2 && r.Host("cat by-job by-daemon").Text() == "1\n1" })
		r.Ctl("undo", "--step", stepWith(r, "(left running)")).OK()
		r.Host("ls").Prints("by-job\ngo")
		id, _ := strconv.Atoi(stepWith(r, "by-job"))
		host.call("history", mcpArgs{"paths": []string{"by-job"}}).says("by-job")
		host.call("diff", mcpArgs{"step": id}).says("+1")
		host.call("undo", mcpArgs{"step": id})
		r.Host("ls").Prints("go")
	})
}

func TestUndoOfAnEarlierStepMergesOrChangesNothing(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host("seq 9 >text").OK()
		r.Inside("sed -i s/2/two/ text; touch made").OK()
		r.Inside("sed -i s/5/five/ text").OK()
		r.Host("sed -i s/8/eight/ text").OK()
		r.Ctl("undo", stepWith(r, "two")).Refused(spec.NotFound).Says("undo --step")
		r.Ctl("undo", "--step", stepWith(r, "two")).OK()
		r.Host("ls; xargs <text").Prints("text\n1 2 3 4 five 6 7 eight 9")

		r.Inside("sed -i s/3/three/ text; touch other").OK()
		r.Inside("sed -i s/thr/THR/ text").OK()
		before := r.Host(fingerprint).Text()
		r.Ctl("undo", "--step", stepWith(r, "three")).Refused(spec.UndoConflict).Says("conflict: text")
		r.Host(fingerprint).Prints(before)
		r.Ctl("undo", "--step", "1").Refused(spec.NotFound).Says("undo --to 1")
		r.Ctl("undo", "--step", "0").Exits(2)
	})
}

func TestHistoryShowsCommandsWithoutTheirSecrets(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Inside("API_TOKEN=hunter2hunter2 sort /dev/null >\"$(printf 'a\\033[2Jb')\"").OK()
		r.Ctl("history").OK().Says("API_TOKEN=[redacted] sort /dev/null").Omits("hunter2").Omits("\x1b")
		r.Ctl("down").OK()
		r.Nowhere("hunter2", r.State)
		r.Ctl("audit", "--json").OK().Says("sha256").Omits("sort /dev/null")
	})
}

func TestDiffIsShortAndSaysWhatItLeavesOut(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host("git init -q; seq 20000 >table; git add .; git commit -qm table").OK()
		r.Inside("echo 1 >earlier").OK()
		r.Ctl("down").OK()
		r.Inside("sed -i '0~100s/$/ edited/' table").OK()
		r.Host("realmctl diff | grep -c '^[-+ ]'").Prints(r.Host("git diff | grep -c '^[-+ ]'").Text()).Says("realmctl diff 0")
		r.Ctl("diff", "--stat", "0").OK().Says("earlier", "table")
	})
}
