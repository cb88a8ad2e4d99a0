package lines

import "testing"

func TestMergeAsGit(t *testing.T) {
	for name, c := range map[string]struct {
		base, ours, theirs, want string
		clean                    bool
	}{
		"apart":      {"a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n", true},
		"the same":   {"a\nb\n", "A\nb\n", "A\nb\n", "A\nb\n", true},
		"neighbours": {"a\nb\n", "A\nb\n", "a\nB\n", "<<<<<<< me\nA\nb\n=======\na\nB\n>>>>>>> you\n", false},
		"both added": {"", "x\n1\ny\n", "x\n2\ny\n", "x\n<<<<<<< me\n1\n=======\n2\n>>>>>>> you\ny\n", false},
		"no newline": {"a", "b", "c", "<<<<<<< me\nb\n=======\nc\n>>>>>>> you\n", false},
		"CRLF":       {"a\r\n", "b\r\n", "", "<<<<<<< me\r\nb\r\n=======\r\n>>>>>>> you\r\n", false},
	} {
		if got, clean := MergeAsGit(c.base, c.ours, c.theirs, "me", "you"); got != c.want || clean != c.clean {
			t.Errorf("%s: got %q, %v", name, got, clean)
		}
	}
}

func FuzzMergeAsGit(f *testing.F) {
	f.Add("a\nb\na\nb\n", "b\na\nb", "a\n\nb\nb\n")
	f.Fuzz(func(t *testing.T, base, ours, theirs string) {
		MergeAsGit(base, ours, theirs, "", "")
		for _, sides := range [][2]string{{base, ours}, {ours, base}, {ours, ours}} {
			if got, clean := MergeAsGit(base, sides[0], sides[1], "", ""); got != ours || !clean {
				t.Errorf("one change, from %q to %q, gave %q", base, ours, got)
			}
		}
	})
}
