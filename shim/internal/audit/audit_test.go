package audit

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"realm/shim/tool"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// session adds lines as one shim would.
func session(t *testing.T, p Place, lines int, rotateBytes int64) {
	t.Helper()
	l := New(p, "session")
	l.rotateBytes = rotateBytes
	for i := range lines {
		must(t, l.Append(tool.AuditLine{Phase: tool.PhaseResult, Tool: fmt.Sprint("tool", i)}, i == 0))
	}
	must(t, l.Close())
}

func verdict(t *testing.T, p Place) tool.AuditVerdict {
	t.Helper()
	v, err := p.Verify()
	must(t, err)
	return v
}

func TestEveryEditAndRemovalIsFound(t *testing.T) {
	const lines = 5
	changes := map[string]func(all []string, i int) []string{
		"edit": func(all []string, i int) []string {
			all[i] = strings.Replace(all[i], "tool\":\"t", "tool\":\"T", 1)
			return all
		},
		"remove": func(all []string, i int) []string { return slices.Delete(all, i, i+1) },
		"repeat": func(all []string, i int) []string { return slices.Insert(all, i, all[i]) },
		"reseal": func(all []string, i int) []string {
			line, _ := unseal([]byte(all[i]))
			line.Tool, line.Hash = "forged", ""
			text, _, _ := seal(&line)
			all[i] = string(text)
			return all
		},
	}
	for name, change := range changes {
		for i := range lines {
			p := Place{t.TempDir(), "key"}
			session(t, p, lines, RotateBytes)
			if v := verdict(t, p); !v.OK || v.Lines != lines {
				t.Fatalf("before the change: %+v", v)
			}
			data, err := os.ReadFile(p.segment(1))
			must(t, err)
			must(t, os.WriteFile(p.segment(1), []byte(strings.Join(change(slices.Collect(strings.Lines(string(data))), i), "")), 0o600))
			before := verdict(t, p)
			session(t, p, 1, RotateBytes)
			if after := verdict(t, p); before.OK || after.OK {
				t.Errorf("%s of line %d: %+v, and after the next session %+v", name, i, before, after)
			}
		}
	}
}

func TestTornLineIsSurvived(t *testing.T) {
	for _, whole := range []int{0, 2} {
		p := Place{t.TempDir(), "key"}
		session(t, p, whole, RotateBytes)
		f, err := os.OpenFile(p.segment(1), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		must(t, err)
		_, err = f.WriteString(`{"v":1,"seq":3,"at`)
		must(t, err)
		f.Close()
		if v := verdict(t, p); !v.OK || len(v.Notes) != 1 {
			t.Errorf("torn: %+v", v)
		}
		session(t, p, 1, RotateBytes)
		if v := verdict(t, p); !v.OK || len(v.Notes) != 1 || v.Lines != int64(whole)+2 {
			t.Errorf("recovered: %+v", v)
		}
	}
}

func TestChainAndCursorCrossFiles(t *testing.T) {
	p := Place{t.TempDir(), "key"}
	var at Cursor
	var read int64
	for range 3 {
		session(t, p, 10, 1000)
		must(t, p.Read(&at, func(line tool.AuditLine) error {
			if read++; line.Seq != read {
				t.Errorf("line %d came as number %d", line.Seq, read)
			}
			return nil
		}))
	}
	files := p.segments()
	if v := verdict(t, p); !v.OK || read != 30 || len(files) < 5 {
		t.Fatalf("%d lines in %d files: %+v", read, len(files), v)
	}
	must(t, os.Remove(files[0]))
	if v := verdict(t, p); !v.OK || len(v.Notes) != 1 {
		t.Errorf("without the oldest file: %+v", v)
	}
	must(t, os.Remove(files[2]))
	if v := verdict(t, p); v.OK {
		t.Errorf("without a middle file: %+v", v)
	}
}

func TestArgv(t *testing.T) {
	const secret = "hunter2"
	random := "q8Zr3Kx0Lp7Vb2Nw9Tc4Ym6D"
	for _, argv := range [][]string{
		{"tool", "--password", secret}, {"tool", "--api-key=" + secret}, {"env", "DB_PASSWORD=" + secret, "x"},
		{"env", "AWS_SECRET_ACCESS_KEY=" + secret}, {"curl", "-H", "Authorization: Bearer " + secret}, {"curl", "-u", "me:" + secret},
		{"git", "clone", "https://me:" + secret + "@example.com/r"}, {"curl", "https://example.com/?token=" + secret},
		{"mysql", "-p" + secret}, {"npm", "config", "set", "//example.com/:_authToken", secret},
		{"echo", "ghp_" + strings.Repeat(secret, 5)}, {"echo", random}, {"echo", "0123456789abcdef0a1b2c3d4e5f6a7b"},
		{"sh", "-c", "echo " + secret}, {"/bin/bash", "-lc", secret}, {"env", "sh", "-e", "-c", "--", secret},
		{"python3.11", "-c", secret}, {"python3", "-cprint('" + secret + "')"}, {"node", "--eval", secret}, {"tee", "a\n" + secret},
	} {
		if got := strings.Join(Argv(argv), " "); strings.Contains(got, secret) || strings.Contains(got, random) || strings.Contains(got, "abcdef0a") {
			t.Errorf("%q was logged as %s", argv, got)
		}
	}
	for _, argv := range [][]string{
		{"go", "test", "-run", "TestTimeoutAndKilledClient", "./integration/..."}, {"gh", "auth", "status"},
		{"git", "commit", "-m", "Fix the parser"}, {"cc", "-c", "src/tokenizer.c"}, {"make", "CC=x86_64-linux-gnu-gcc-12"},
	} {
		if got := Argv(argv); !slices.Equal(got, argv) {
			t.Errorf("%q was logged as %q", argv, got)
		}
	}
}

func TestCommand(t *testing.T) {
	for script, want := range map[string]string{
		"seq 30 > one":                   "seq 30 > one",
		"API_TOKEN=abc CI=1 make deploy": "API_TOKEN=[redacted] CI=1 make deploy",
		"PASSWORD='two words' make":      "PASSWORD=[redacted]",
		"cd a\ncat >f <<END\ncontent":    "cd a; cat >f <<END; …",
		"login --token abc now":          "login --token [redacted] now",
	} {
		if got := Command([]string{script}); got != want {
			t.Errorf("%q: got %q, want %q", script, got, want)
		}
	}
}
