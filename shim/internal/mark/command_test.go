package mark

import (
	"strings"
	"testing"
)

func TestHookLabelNamesACallAndNotWhatItWrites(t *testing.T) {
	for _, c := range [][3]string{
		{"prompt", `{"prompt":"fix it"}`, "fix it"},
		{"tool", `{"tool_name":"Bash","tool_input":{"description":"d","command":"make"}}`, "Bash make"},
		{"tool", `{"tool_name":"Write","tool_input":{"content":"private","file_path":"a.go"}}`, "Write a.go"},
		{"tool", `{"tool_name":"apply_patch","tool_input":{"command":"*** Begin Patch\n*** Add File: a\n+private\n*** Update File: b\n"}}`, "apply_patch a b"},
		{"tool", `{"tool_input":"text","tool_name":"odd"}`, "odd"},
		{"tool", `not JSON`, ""},
	} {
		if got := hookLabel(c[0], strings.NewReader(c[1])); got != c[2] {
			t.Errorf("%s: got %q, want %q", c[1], got, c[2])
		}
	}
}
