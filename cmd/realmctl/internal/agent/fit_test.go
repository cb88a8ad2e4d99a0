package agent

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"realm/shim/tool"
)

func TestEveryLongResultFitsAndSaysHowToGoOn(t *testing.T) {
	for _, unit := range []string{"plain text\n", "€😀", "\x01\"<\n"} {
		long, name := strings.Repeat(unit, 100_000/len(unit)), strings.Repeat(unit, 8)
		binary, encoding := tool.Encode([]byte("\x00" + long))
		changes := slices.Repeat([]tool.PathChange{{Path: name, Change: "added", Kind: "file"}}, 900)
		for _, c := range []struct {
			tool  string
			value any
		}{
			{"exec", tool.ExecResult{Stdout: long, Stderr: long}},
			{"job_output", tool.JobResult{Output: long}},
			{"read", tool.ReadResult{Content: long}},
			{"read", tool.ReadResult{Content: binary, Encoding: encoding}},
			{"list", tool.ListResult{Entries: slices.Repeat([]tool.Entry{{Name: name, Kind: tool.KindFile}}, 9000)}},
			{"search", tool.SearchResult{Matches: slices.Repeat([]tool.Match{{Path: name, Line: 1, Text: long[:len(unit)*40]}}, 900)}},
			{"diff", tool.DiffResult{Patch: long, Changes: changes}},
			{"undo", tool.UndoResult{Changes: changes}},
		} {
			whole, _ := json.Marshal(c.value)
			text, structured := Result{Tool: c.tool, Value: whole}.fit().Render()
			encoded, _ := json.Marshal(structured)
			var value struct {
				Truncated bool
				Next      string
			}
			_ = json.Unmarshal(encoded, &value)
			size := max(characters(text), characters(string(encoded)))
			if size > MaxResultCharacters || size < MaxResultCharacters/2 || !value.Truncated || value.Next == "" || strings.Contains(text, "\ufffd") {
				t.Errorf("%s of %q has %d characters and %+v", c.tool, unit, size, value)
			}
		}
	}
}

func TestShortStreamSurvivesALongOne(t *testing.T) {
	stderr := strings.Repeat("error\n", 1000)
	whole, _ := json.Marshal(tool.ExecResult{Stdout: strings.Repeat("noise\n", 20_000), Stderr: stderr})
	if text := (Result{Tool: "exec", Value: whole}).fit().Text(); !strings.Contains(text, stderr) {
		t.Error("stderr was cut")
	}
}
