package gitdir

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type folder string

func (f folder) Open(name string) (*os.File, error) { return os.Open(filepath.Join(string(f), name)) }

func (f folder) List(name string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(string(f), name))
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", `git() { command git -c user.name=t -c user.email=t@example.com "$@"; }; `+script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestIndex(t *testing.T) {
	for format, size := range map[string]int{"sha1": 20, "sha256": 32} {
		for _, version := range []string{"2", "3", "4"} {
			dir, long := t.TempDir(), strings.Repeat("d", 200)
			shell(t, dir, "git init -q --object-format="+format+"; mkdir "+long+"; echo a >"+long+"/a; echo z >z; echo n >n; ln -s z link;"+
				"git add "+long+" z link; git update-index --index-version "+version+"; [ "+version+" = 2 ] || git add -N n")
			git := folder(dir + "/.git")
			blobs, err := Index(git, size, func(name []byte) bool { return string(name) != "n" })
			if err != nil || len(blobs) != 2 || !blobs[long+"/a"].IsBlob([]byte("a\n")) || !blobs["z"].IsBlob([]byte("z\n")) || blobs["z"].IsBlob([]byte("a\n")) {
				t.Errorf("%s, version %s: %q, %v", format, version, blobs, err)
			}
			// A damaged index may be refused, but must not be a crash.
			whole, _ := os.ReadFile(dir + "/.git/index")
			for at := range whole {
				for _, data := range [][]byte{whole[:at], slices.Concat(whole[:at], []byte{0xff}, whole[at+1:])} {
					_ = os.Remove(dir + "/.git/index")
					_ = os.WriteFile(dir+"/.git/index", data, 0o644)
					_, _ = Index(git, size, func([]byte) bool { return true })
				}
			}
		}
	}
}

func TestHistory(t *testing.T) {
	for _, pack := range []string{"true", "git gc -q --aggressive", "git -c repack.useDeltaBaseOffset=false gc -q"} {
		dir := t.TempDir()
		shell(t, dir, `git init -qb main; mkdir d; for i in $(seq 30); do echo $i >d/file$i; done; git add d; git commit -qm base; git checkout -qb a/side
			for i in 1 2 3; do echo $i >d/f; git add d; git commit -qm $i; done; git checkout -q main; `+pack)
		git := folder(dir + "/.git")
		h := Snapshot(git, git)
		shell(t, dir, "echo late >d/f; git add d; git commit -qm late")
		for content, want := range map[string]bool{"1\n": true, "3\n": true, "4\n": false, "late\n": false} {
			if h.Holds("d/f", []byte(content)) != want {
				t.Errorf("%s: Holds(%q) is not %v", pack, content, want)
			}
		}
		if h.Holds("f", []byte("1\n")) {
			t.Errorf("%s: content counts under another name", pack)
		}
	}
}

func TestForgedObjectDoesNotCount(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, "git init -q; echo old >f; git add f; git commit -qm old")
	git := folder(dir + "/.git")
	h := Snapshot(git, git)
	shell(t, dir, `at() { git rev-parse "$1" | sed 's|..|.git/objects/&/|'; }
		echo new >f; git commit -qam new; mv -f "$(at HEAD^{tree})" "$(at HEAD~^{tree})"`)
	if h.Holds("f", []byte("new\n")) {
		t.Error("a tree stored under another's hash was believed")
	}
}

func TestConfigReadsAsGitDoes(t *testing.T) {
	pieces := []string{"[core]", "[Core]\n", `[a "B\"c"]`, "[a.B]", `[a.b "c"]`, "\n", "\n", "\n", "\r\n", "\r", " ", "key", "\nKey = ", "\nk=v", "=",
		`"`, `"x y"`, `\`, "\\\n", `\n`, `\"`, `\\`, "#", ";", "]", "v", "-", "\v"}
	random, file, valid := rand.New(rand.NewPCG(3, 4)), t.TempDir()+"/config", 0
	list := func(text []byte) (string, error) {
		_ = os.Remove(file)
		_ = os.WriteFile(file, text, 0o644)
		out, err := exec.Command("git", "config", "-z", "--list", "--file", file).Output()
		return string(out), err
	}
	// Git prints no value for a bare key, and versions differ on inner blanks.
	plain := strings.NewReplacer("\ntrue\x00", "\x00", "\r", " ").Replace
	for range 400 {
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
	if valid < 50 {
		t.Errorf("only %d texts were valid", valid)
	}
}

func TestHarmless(t *testing.T) {
	for text, want := range map[string]bool{
		"[core]\nbare=false": true, "[remote \"o\"]\nurl=https://[2001:db8::1]/r": true, "[user]\nname=a::b": true,
		"[core]\nFSMonitor=x": false, "[core]\nhooksPath=x": false, "[include]\npath=x": false, "[alias]\nst=!x": false,
		"[remote \"o\"]\nurl=ext::x": false, "[remote \"o\"]\nuploadpack=x": false, "[submodule \"s\"]\nupdate=!x": false,
		"[filter \"f\"]\nclean=x": false, "[branch \"b\"]\nremote=ext::x": false, "bare=true": false,
	} {
		if config, err := ParseConfig([]byte(text)); err != nil || config[0].Harmless() != want {
			t.Errorf("%q: harmless is not %v (%v)", text, want, err)
		}
	}
}
