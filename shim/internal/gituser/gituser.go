// Package gituser finds the name and email that the user commits under, and
// the key that they sign with. It reads their global git config, and of a
// repository's only the choice of key. It runs no program: the git on PATH may
// be a workspace's.
package gituser

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"realm/hostfs/gitdir"
	"realm/spec"
)

// maxIncludes bounds the files read, so that a cycle ends.
const maxIncludes = 64

// User is what git calls user.name and user.email.
type User struct{ Name, Email string }

// Signing is how the user's git signs commits.
type Signing struct {
	// Always is commit.gpgSign, Format gpg.format, and Key user.signingKey.
	Always      bool
	Format, Key string
	// The programs come only from files that no command can write.
	GPGProgram, SSHProgram string
}

// Settings is what Realm takes from the user's git config.
type Settings struct {
	User
	Signing Signing
}

// Quote returns text as a value in a git config file.
func Quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
}

// Config returns the user as the text of a git config file.
func (u User) Config() string {
	text := "[user]\n"
	if u.Name != "" {
		text += "\tname = " + Quote(u.Name) + "\n"
	}
	if u.Email != "" {
		text += "\temail = " + Quote(u.Email) + "\n"
	}
	return text
}

// Find returns the settings as git would see them in the repository at gitDir.
// trusts reports whether a file may name a program. With an error comes what
// could be read in spite of it.
func Find(getenv func(string) string, gitDir string, trusts func(file string) bool) (Settings, error) {
	r := reader{home: getenv("HOME"), gitDir: gitDir, trusts: trusts}
	files := []string{filepath.Join(cmp.Or(getenv("XDG_CONFIG_HOME"), r.home+"/.config"), "git/config"), r.home + "/.gitconfig"}
	if file := getenv("GIT_CONFIG_GLOBAL"); file != "" {
		files = []string{file}
	}
	for _, file := range files {
		r.read(file)
	}
	r.parse(spec.CommonGitDir(gitDir)+"/config", r.chooseKey)
	return r.Settings, r.err
}

type reader struct {
	Settings
	home, gitDir string
	trusts       func(file string) bool
	files        int
	err          error
}

// setting is one line of a config. Its name leaves out the subsection.
type setting struct{ name, subsection, value string }

func (r *reader) read(file string) {
	if r.files++; r.files > maxIncludes {
		return
	}
	r.parse(file, func(s setting) {
		switch top := s.subsection == ""; {
		case s.name == "user.name" && top:
			r.Name = s.value
		case s.name == "user.email" && top:
			r.Email = s.value
		case s.name == "gpg.program" && (top || s.subsection == "openpgp") && r.trusts(file):
			r.Signing.GPGProgram = r.expand(s.value)
		case s.name == "gpg.program" && s.subsection == "ssh" && r.trusts(file):
			r.Signing.SSHProgram = r.expand(s.value)
		case s.name == "include.path", s.name == "includeif.path" && r.holds(s.subsection, file):
			if s.value = r.expand(s.value); !filepath.IsAbs(s.value) {
				s.value = filepath.Join(filepath.Dir(file), s.value)
			}
			r.read(s.value)
		default:
			r.chooseKey(s)
		}
	})
}

func (r *reader) chooseKey(s setting) {
	switch {
	case s.subsection != "":
	case s.name == "commit.gpgsign":
		r.Signing.Always = !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(s.value))
	case s.name == "gpg.format":
		r.Signing.Format = s.value
	case s.name == "user.signingkey":
		r.Signing.Key = s.value
	}
}

func (r *reader) parse(file string, each func(setting)) {
	// In a linked worktree that init has not seen, .git is a file.
	if err := parse(file, each); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		r.err = errors.Join(r.err, fmt.Errorf("%s: %w", file, err))
	}
}

func (r *reader) expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Clean(r.home) + "/" + rest
	}
	return path
}

// holds decides the gitdir conditions of git-config(1). The others depend on
// the repository's own files, and never hold.
func (r *reader) holds(condition, file string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if rest, ok := strings.CutPrefix(pattern, "./"); ok {
		pattern = filepath.Dir(file) + "/" + rest
	}
	if pattern = r.expand(pattern); !filepath.IsAbs(pattern) {
		pattern = "**/" + pattern
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	switch kind {
	case "gitdir":
		return doublestar.MatchUnvalidated(pattern, r.gitDir)
	case "gitdir/i":
		return doublestar.MatchUnvalidated(strings.ToLower(pattern), strings.ToLower(r.gitDir))
	}
	return false
}

func parse(file string, each func(setting)) error {
	// O_NONBLOCK keeps a FIFO from hanging the open.
	f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(f, gitdir.MaxConfigBytes))
	if err != nil {
		return err
	}
	config, err := gitdir.ParseConfig(text)
	for _, s := range config {
		each(setting{s.Section + "." + s.Name, s.Subsection, s.Value})
	}
	return err
}
