package gitdir

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestConfigReadsAsGitDoes(t *testing.T) {
	pieces := []string{"[core]", "[Core]\n", `[a "B\"c"]`, "[a.B]", `[a.b "c"]`, "\n", "\n", "\n", "\r\n", "\r", " ", "key", "\nKey = ", "\nk=v", "=",
		`"`, `"x y"`, `\`, "\\\n", `\n`, `\"`, `\\`, "#", ";", "]", "v", "-", "\v", `[a ""]`, "[a.]", "[.a]", `[ "b"]`, "[]", "\x00", "[core \"pager\x00\"]"}
	random, file, valid := rand.New(rand.NewPCG(3, 4)), t.TempDir()+"/config", 0
	list := func(text []byte) (string, error) {
		_ = os.Remove(file)
		_ = os.WriteFile(file, text, 0o644)
		out, err := exec.Command(recentGit(t)+"/git", "config", "-z", "--list", "--file", file).Output()
		return string(out), err
	}
	// Git prints no value for a bare key, and versions differ on inner blanks.
	plain := strings.NewReplacer("\ntrue\x00", "\x00", "\r", " ").Replace
	rounds := 200
	if os.Getenv("REALM_LONG") != "" {
		rounds = 600
	}
	for range rounds {
		text := "[s]\n"
		for range 1 + random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		want, gitErr := list([]byte(text))
		config, err := ParseConfig([]byte(text))
		if (err == nil) != (gitErr == nil) {
			t.Fatalf("%q: we say %v, git says %v", text, err, gitErr)
		} else if err != nil {
			continue
		}
		valid++
		got := ""
		for _, s := range config {
			got += fmt.Sprintf("%s\n%s\x00", s.Key(), s.Value)
		}
		if rewritten, _ := list(config.Bytes()); plain(got) != plain(want) || rewritten != got {
			t.Fatalf("%q: we read %q, git %q, and once rewritten %q", text, got, want, rewritten)
		}
	}
	if valid < rounds/12 {
		t.Errorf("only %d texts were valid", valid)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte("[core]\n\teditor = \"sh -c 'cd a && ./b' \\\n c\" ; d\n[alias \"x\"]command=log -1\n[remote.o]url=ssh://h/%41"))
	f.Fuzz(func(t *testing.T, text []byte) {
		config, _ := ParseConfig(text)
		for _, s := range config {
			if paths := (Config{s}).Paths(); s.Harmless() && len(paths) > 0 {
				t.Errorf("%+v is harmless, and names %v", s, paths)
			}
		}
		todoRuns(text)
		for name := range readers {
			Obeyed(name, text)
		}
	})
}
