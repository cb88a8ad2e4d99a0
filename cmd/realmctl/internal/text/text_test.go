package text

import "testing"

func TestPlain(t *testing.T) {
	for in, want := range map[string]string{
		"src/naïve 日本.go": "src/naïve 日本.go",
		"a\x1b[2Jb\n":     `a\x1b[2Jb\n`,
		"\xff\u009b":      `\xff\u009b`,
		"x\u202egpj.exe":  `x\u202egpj.exe`,
	} {
		if got := Plain(in); got != want {
			t.Errorf("Plain(%q) = %q, want %q", in, got, want)
		}
	}
}
