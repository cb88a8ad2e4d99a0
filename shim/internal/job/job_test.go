package job

import (
	"context"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"realm/sandbox"
	"realm/shim/tool"
	"realm/spec"
)

// puppet is a process that the test speaks for, and its own witness.
type puppet struct {
	*os.File
	once sync.Once
	exit chan int
	gone chan struct{}
}

func (p *puppet) end(code int) { p.once.Do(func() { p.exit <- code }) }

func (p *puppet) Wait(context.Context) (sandbox.Exit, error) {
	return sandbox.Exit{Code: <-p.exit}, nil
}
func (p *puppet) Signal(s syscall.Signal)        { p.end(128 + int(s)) }
func (p *puppet) Kill()                          { p.Signal(syscall.SIGKILL) }
func (p *puppet) Release()                       {}
func (p *puppet) Notices(bool) []spec.Notice     { return nil }
func (p *puppet) End(sandbox.Exit) []spec.Notice { return []spec.Notice{{Kind: "end"}} }

func (p *puppet) Explain(_ sandbox.Exit, notices []spec.Notice, output string) []spec.Notice {
	return append(notices, spec.Notice{Kind: "cause", Message: output})
}

func start(t *testing.T, table *Table) (*Job, *puppet) {
	t.Helper()
	j, err := table.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	p := &puppet{File: input, exit: make(chan int, 1), gone: make(chan struct{})}
	j.Start(p, output, p, p.gone)
	t.Cleanup(func() { p.Kill(); <-j.ended; input.Close() })
	return j, p
}

func report(t *testing.T, j *Job, until string) *tool.JobResult {
	t.Helper()
	search, stop := j.Search(until)
	defer stop()
	if err := j.Await(t.Context(), search, time.Minute); err != nil {
		t.Fatal(err)
	}
	result, err := j.Report(search)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEachReportHasWhatIsNewAndTheLastHasTheEnd(t *testing.T) {
	j, p := start(t, &Table{})
	_, _ = p.WriteString("ready")
	if got := report(t, j, "ready"); got.Output != "ready" || !got.Running || !*got.Matched || got.ExitCode != nil {
		t.Errorf("got %+v", got)
	}
	// The pipe stays open, as if a child of the job held it.
	_, _ = p.WriteString("oops")
	p.end(3)
	got := report(t, j, "ready")
	if got.Output != "oops" || got.Running || *got.Matched || *got.ExitCode != 3 || len(got.Notices) != 2 || got.Notices[1].Message != "oops" {
		t.Errorf("got %+v", got)
	}
}

func TestWhatEndsAJob(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*Table, *Job, *puppet)
		want syscall.Signal
	}{
		"a stop":             {func(_ *Table, j *Job, _ *puppet) { _ = j.Stop(t.Context()) }, syscall.SIGTERM},
		"its client leaves":  {func(_ *Table, _ *Job, p *puppet) { close(p.gone) }, syscall.SIGKILL},
		"its handle is lost": {func(table *Table, j *Job, _ *puppet) { table.DropUnlessKept(j) }, syscall.SIGKILL},
	} {
		table := &Table{}
		j, p := start(t, table)
		c.end(table, j, p)
		if got := report(t, j, ""); got.Running || *got.ExitCode != 128+int(c.want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestOnlyAStartedAndKeptJobIsFound(t *testing.T) {
	table := &Table{}
	reserved, _ := table.Reserve()
	kept, _ := start(t, table)
	dropped, _ := start(t, table)
	kept.Keep()
	table.DropUnlessKept(kept)
	table.DropUnlessKept(dropped)
	for j, want := range map[*Job]bool{reserved: false, kept: true, dropped: false} {
		if got, err := table.Find(j.Handle); (got == j) != want || !want && spec.CodeOf(err) != spec.NotFound {
			t.Errorf("want it found %v: got %v", want, err)
		}
	}
}

func TestTheTableBoundsRunningAndEndedJobs(t *testing.T) {
	table := &Table{}
	var jobs []*Job
	for range tool.MaxJobs {
		j, _ := start(t, table)
		jobs = append(jobs, j)
	}
	if _, err := table.Reserve(); spec.CodeOf(err) != spec.LimitExceeded {
		t.Fatalf("got %v", err)
	}
	for _, j := range jobs {
		_ = j.Stop(t.Context())
	}
	start(t, table)
	_, oldest := table.Find(jobs[0].Handle)
	if _, second := table.Find(jobs[1].Handle); oldest == nil || second != nil {
		t.Errorf("the oldest gave %v, and the next %v", oldest, second)
	}
}

func TestASearchFindsTextThatTheReportLeavesOut(t *testing.T) {
	filler := strings.Repeat(".", tool.MaxOutputBytes)
	for name, c := range map[string]struct {
		before, after  []string
		found, partial bool
	}{
		"in two writes":    {nil, []string{"nee", "dle"}, true, false},
		"in the middle":    {[]string{filler, "needle", filler}, nil, true, false},
		"absent":           {[]string{"nee"}, []string{".dle"}, false, false},
		"beyond the bound": {[]string{filler, "needle", strings.Repeat(".", 2*searchedBytes)}, nil, false, true},
	} {
		j, _ := new(Table).Reserve()
		write := func(pieces []string) {
			for _, piece := range pieces {
				_, _ = j.output.Write([]byte(piece))
			}
		}
		write(c.before)
		search, _ := j.Search("needle")
		if write(c.after); isClosed(search.found) != c.found || search.partial != c.partial {
			t.Errorf("%s: found %v, partial %v", name, isClosed(search.found), search.partial)
		}
	}
}

func TestACharacterIsNotSplitBetweenReports(t *testing.T) {
	var o output
	_, _ = o.Write([]byte("a€"[:3]))
	first, _ := o.take(true)
	_, _ = o.Write([]byte("a€"[3:]))
	if second, _ := o.take(true); first != "a" || second != "€" {
		t.Errorf("got %q and %q", first, second)
	}
}
