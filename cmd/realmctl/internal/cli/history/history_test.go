package history

import (
	"fmt"
	"testing"

	"realm/shim/tool"
)

func TestAStepsChangesInWords(t *testing.T) {
	for want, c := range map[string]tool.Checkpoint{
		"":                              {},
		"a.go ~1":                       {Paths: []string{"a.go"}, ChangeCounts: tool.ChangeCounts{Changed: 1}},
		"a … +2 -1 (running)":           {Paths: []string{"a"}, ChangeCounts: tool.ChangeCounts{Added: 2, Deleted: 1}, Running: true},
		"… -1 (may include host edits)": {ChangeCounts: tool.ChangeCounts{Deleted: 1}, Uncertain: true},
	} {
		if got := describeChanges(&c); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestChangeRowsCountWhatIsNotListed(t *testing.T) {
	rows := ChangeRows([]tool.PathChange{
		{Path: "src", Change: "added", Kind: "dir"}, {Path: "a.go", Change: "changed", Insertions: 2}, {Path: "a.png", Change: "deleted", Binary: true},
	}, tool.ChangeCounts{Added: 3, Changed: 1, Deleted: 1})
	if got := fmt.Sprint(rows); got != "[[added src/ ] [changed a.go +2 -0] [deleted a.png binary] [and 2 more]]" {
		t.Errorf("got %s", got)
	}
}
