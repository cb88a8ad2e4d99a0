package gituser

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Each case is put to git as well, which must agree both on the user's own
// files and on the one that Config writes.
func TestFindAgreesWithGit(t *testing.T) {
	const ada = "[user]\n\tname = Ada\n\temail = ada@example.com\n"
	const work = "[user]\nemail = work@example.com\n"
	cases := map[string]struct {
		files map[string]string
		want  User
	}{
		"none":         {nil, User{}},
		"plain":        {map[string]string{".gitconfig": ada}, User{"Ada", "ada@example.com"}},
		"xdg is first": {map[string]string{".config/git/config": ada, ".gitconfig": work}, User{"Ada", "work@example.com"}},
		"windows":      {map[string]string{".gitconfig": "\ufeff[User]\r\nNAME = Åda Ł ; note\r\n"}, User{Name: "Åda Ł"}},
		"quotes":       {map[string]string{".gitconfig": "[user]\nname = \"A \\\"B\\\" \\\\ #c\\n[core]\"\n"}, User{Name: "A \"B\" \\ #c\n[core]"}},
		"aliases":      {map[string]string{".gitconfig": "[alias]\nl = \"!f() { git log \\\n\\\"$@\\\"; }; f\"\n[url \"ssh://example.com/\"]\ninsteadOf = e:\n" + ada}, User{"Ada", "ada@example.com"}},
		"include":      {map[string]string{".gitconfig": "[include]\npath = a\npath = absent\n", "a": ada}, User{"Ada", "ada@example.com"}},
		"gitdir":       {map[string]string{".gitconfig": ada + "[includeIf \"gitdir:~/work/\"]\npath = ~/w\n", "w": work}, User{"Ada", "work@example.com"}},
		"gitdir/i":     {map[string]string{".gitconfig": ada + "[includeIf \"gitdir/i:WORK/\"]\npath = w\n", "w": work}, User{"Ada", "work@example.com"}},
		"other gitdir": {map[string]string{".gitconfig": ada + "[includeIf \"gitdir:~/play/\"]\npath = w\n", "w": work}, User{"Ada", "ada@example.com"}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			home := lay(t, c.files)
			repo := filepath.Join(home, "work/app")
			git := func(args ...string) string {
				cmd := exec.Command("git", args...)
				cmd.Env = []string{"HOME=" + home, "GIT_CONFIG_NOSYSTEM=1"}
				out, _ := cmd.Output()
				return strings.TrimSuffix(string(out), "\n")
			}
			git("init", repo)
			got, err := Find(homeOnly(home), in(repo))
			if err != nil || got.User != c.want {
				t.Errorf("got %q, %v; want %q", got.User, err, c.want)
			}
			written := filepath.Join(lay(t, map[string]string{"config": got.Files[ConfigFile]}), "config")
			for _, config := range [][]string{{"-C", repo, "config"}, {"config", "--file", written}} {
				if gits := (User{git(append(config, "user.name")...), git(append(config, "user.email")...)}); gits != c.want {
					t.Errorf("git %v says %q, want %q", config, gits, c.want)
				}
			}
		})
	}
}

func TestBrokenConfigKeepsWhatCameBefore(t *testing.T) {
	for _, rest := range []string{"[oops\n", "x = \"open\n", "x = \\q\n", "[include]\npath = .gitconfig\npath = .gitconfig\n"} {
		home := lay(t, map[string]string{".gitconfig": "[user]\nname = Ada\n" + rest})
		if got, _ := Find(homeOnly(home), in("/nowhere")); got.Name != "Ada" {
			t.Errorf("%q: got %q", rest, got.User)
		}
	}
}

func TestSigningTakesProgramsOnlyFromTrustedFiles(t *testing.T) {
	home := lay(t, map[string]string{
		".gitconfig":      "[commit]\ngpgSign\n[gpg]\nprogram = ~/gpg\n[user]\nsigningKey = global\n[include]\npath = app/shared\n",
		"app/shared":      "[gpg \"ssh\"]\nprogram = planted\n",
		"app/.git/config": "[user]\nname = Repo\nsigningKey = own\n[gpg]\nformat = ssh\nprogram = planted\n[include]\npath = more\n",
		"app/.git/more":   "[commit]\ngpgSign = false\n",
	})
	got, err := Find(homeOnly(home), in(home+"/app"))
	if want := (Signing{Always: true, Format: "ssh", Key: "own", GPGProgram: home + "/gpg"}); err != nil || got.Signing != want || got.Name != "" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestHabitsAreCopiedWithoutTokens(t *testing.T) {
	for line, want := range map[string]bool{
		"[alias]\nlg = log --graph --pretty=format:'%Cred%h%Creset -%C(yellow)%d%Creset %s %Cgreen(%cr) <%an>' --abbrev-commit": true,
		"[alias]\nwho = shortlog -sn --author=ada":       true,
		"[filter \"lfs\"]\nclean = git-lfs clean -- %f":  true,
		"[url \"https://example.com/\"]\ninsteadOf = e:": true,
		"[pull]\nrebase": true,
		"[alias]\npr = !curl -u ada:hunter2 https://example.com":     false,
		"[alias]\npr = !TOKEN=hunter2 hub pr":                        false,
		"[url \"https://ada:hunter2@example.com/\"]\ninsteadOf = e:": false,
		"[lfs]\nurl = https://ada:hunter2@example.com/":              false,
		"[http]\nextraHeader = X: hunter2":                           false,
		"[credential]\nhelper = store":                               false,
		"[alias]\ndb = !mysql -uroot -phunter2":                      false,
		"[lfs \"x\"]\ntoken = hunter2":                               false,
		"[blame]\nignoreRevsFile = ~/revs":                           false,
		"[forge]\nlogin = hunter2":                                   false,
	} {
		home := lay(t, map[string]string{".gitconfig": line + "\n"})
		got, err := Find(homeOnly(home), in(home+"/app"))
		if copied := strings.Count(got.Files[ConfigFile], "\n\t") > 1; err != nil || copied != want {
			t.Errorf("%q gave %q, %v", line, got.Files[ConfigFile], err)
		}
	}
}

func TestAFileThatCommandsWriteCannotBringInAnother(t *testing.T) {
	for dir, want := range map[string]bool{"dotfiles": true, "app": false} {
		home := lay(t, map[string]string{
			".gitconfig":    "[include]\npath = " + dir + "/config\n",
			dir + "/config": "[core]\nexcludesFile = ~/private\n[include]\npath = ~/other\n",
			"private":       "CANARY", "other": "[alias]\na = CANARY\n",
		})
		got, _ := Find(homeOnly(home), in(home+"/app"))
		if strings.Contains(got.Ignore, "CANARY") != want || strings.Contains(got.Files[ConfigFile], "CANARY") != want {
			t.Errorf("from %s: got %+v", dir, got)
		}
	}
}

func in(workspace string) Place {
	return Place{Workspace: workspace, GitDir: workspace + "/.git", Trusts: func(file string) bool { return !strings.HasPrefix(file, workspace+"/") }}
}

func homeOnly(home string) func(string) string {
	return func(name string) string { return map[string]string{"HOME": home, "GIT_CONFIG_NOSYSTEM": "1"}[name] }
}

func lay(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
