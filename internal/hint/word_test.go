package hint

import (
	"os/exec"
	"strings"
	"testing"
)

func TestAShellReadsAWordBackAsItWas(t *testing.T) {
	for _, name := range []string{
		"", "a.env", "my app/.env", "$(echo x)", "`echo x`", "a;echo x", "it's", `a\'b`, "~", "*", "{a,b}", "a\nb", "\x1b[2J", "\xff1", "é ü", "#a", "!!",
	} {
		word := Word(name)
		out, err := exec.Command("bash", "-c", "printf '[%s]' "+word).Output()
		if err != nil || string(out) != "["+name+"]" || strings.ContainsAny(word, "`\n\x1b") {
			t.Errorf("%q as %s came back as %q, %v", name, word, out, err)
		}
	}
}

func TestPath(t *testing.T) {
	for path, want := range map[string]string{
		".env": ".env", "/srv/app-1/.env": "/srv/app-1/.env", "--help": "./--help", "key:443": "./key:443", "-a b": "'./-a b'",
	} {
		if got := Path(path); got != want {
			t.Errorf("%q: got %s, want %s", path, got, want)
		}
	}
}
