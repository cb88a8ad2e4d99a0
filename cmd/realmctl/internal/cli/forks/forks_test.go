package forks

import (
	"testing"
	"time"

	"realm/shim/tool"
	"realm/spec"
)

// Whatever is not described as noWork keeps `fork drop` from removing the fork.
func TestEveryKindOfWorkIsDescribed(t *testing.T) {
	for want, f := range map[string]tool.Fork{
		noWork:               {},
		"1 added, 2 deleted": {ChangeCounts: tool.ChangeCounts{Added: 1, Deleted: 2}},
		"1 changed":          {ChangeCounts: tool.ChangeCounts{Changed: 1}},
		"1 commit":           {Commits: 1},
		"1 left out":         {LeftOut: []tool.LeftOut{{}}},
	} {
		if got := describeWork(f); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAges(t *testing.T) {
	for age, want := range map[time.Duration]string{-time.Hour: "0s", 59 * time.Second: "59s", time.Minute: "1m", 47 * time.Hour: "47h", 48 * time.Hour: "2d"} {
		if got := describeAge(age); got != want {
			t.Errorf("%v: got %s", age, got)
		}
	}
}

func TestAHunkIsAskedAboutUntilTheAnswerFits(t *testing.T) {
	answers := make(chan string, 3)
	answers <- "s"
	answers <- ""
	answers <- " Yes"
	close(answers)
	if got, err := askHunk(tool.ForkHunk{Path: "unsplittable"}, 1, answers); got != "y" {
		t.Errorf("got %q (%v)", got, err)
	}
	if _, err := askHunk(tool.ForkHunk{}, 1, answers); spec.CodeOf(err) != spec.Cancelled {
		t.Errorf("the end of the input gave %v", err)
	}
}
