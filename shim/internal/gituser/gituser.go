// Package gituser finds how the user has set git up: who they commit as, their
// habits, and the key that they sign with. It reads their system and global
// config, and of a repository's only the choice of key and of ignore file. It
// runs no program: the git on PATH may be a workspace's.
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

// ConfigFile is where the sandbox has the user's settings.
const ConfigFile = spec.OwnDir + "/gitconfig.user"

const attributesFile = spec.OwnDir + "/git-attributes"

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
	// Files holds ConfigFile and those that it names, by their paths inside.
	Files map[string]string
	// Ignore is the text of the global ignore file.
	Ignore string
	// UnsafeIgnoreFile is the repository's own core.excludesFile, which a command may have set.
	UnsafeIgnoreFile string
}

// Quote returns text as a value in a git config file.
func Quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
}

// Place is a workspace and its repository.
type Place struct {
	Workspace, GitDir string
	// Trusts reports whether no command decides what a file holds.
	Trusts func(file string) bool
}

// Find returns the settings as git would see them in the workspace. With an
// error comes what could be read in spite of it.
func Find(getenv func(string) string, at Place) (Settings, error) {
	r := reader{Place: at, home: getenv("HOME"), Settings: Settings{Files: map[string]string{}}}
	xdg := filepath.Join(cmp.Or(getenv("XDG_CONFIG_HOME"), r.home+"/.config"), "git")
	r.ignore, r.attributes = xdg+"/ignore", xdg+"/attributes"
	files := []string{xdg + "/config", r.home + "/.gitconfig"}
	if file := getenv("GIT_CONFIG_GLOBAL"); file != "" {
		files = []string{file}
	}
	if !isTrue(getenv("GIT_CONFIG_NOSYSTEM")) {
		files = slices.Insert(files, 0, cmp.Or(getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	var config gitdir.Config
	for _, file := range files {
		config = append(config, r.read(file, true, true)...)
	}
	for _, s := range r.parse(spec.CommonGitDir(at.GitDir) + "/config") {
		if r.chooseKey(s); s.Key() == "core.excludesfile" {
			r.UnsafeIgnoreFile = r.expand(s.Value)
		}
	}
	config = append(config, gitdir.Setting{Section: "core", Name: "attributesfile", Value: attributesFile})
	r.Files[ConfigFile], r.Files[attributesFile], r.Ignore = string(config.Bytes()), r.patterns(r.attributes), r.patterns(r.ignore)
	return r.Settings, r.err
}

type reader struct {
	Settings
	Place
	home, ignore, attributes string
	files                    int
	err                      error
}

// read returns the settings of a file that the sandbox gets. applies says that it holds for the
// workspace as it is. A file that a command could have written, or have had
// included, gives only an identity: anything more could be a way to read the host.
func (r *reader) read(file string, trusted, applies bool) (copied gitdir.Config) {
	if r.files++; r.files > maxIncludes {
		return nil
	}
	config := r.parse(file)
	trusted = trusted && len(config) > 0 && r.Trusts(file)
	for _, s := range config {
		switch {
		case s.Name == "path" && (s.Section == "include" || s.Section == "includeif"):
			copied = append(copied, r.include(s, file, trusted, applies)...)
		case isIdentity(s), trusted && isHabit(s):
			copied = append(copied, s)
		}
		if applies {
			r.note(s, trusted)
		}
	}
	return copied
}

// include reads a file in its place, or leaves its condition to git inside if
// that can change there: a branch, a remote, or a repository within the workspace.
func (r *reader) include(s gitdir.Setting, from string, trusted, applies bool) gitdir.Config {
	file := r.expand(s.Value)
	if !filepath.IsAbs(file) {
		file = filepath.Join(filepath.Dir(from), file)
	}
	kind, pattern, _ := strings.Cut(s.Subsection, ":")
	if kind == "gitdir" || kind == "gitdir/i" {
		if pattern = r.gitDirPattern(pattern, from); matches(kind, pattern, r.GitDir) {
			return r.read(file, trusted, applies)
		} else if !spec.Within(pattern, r.Workspace) {
			return nil
		}
	} else if s.Section == "include" {
		return r.read(file, trusted, applies)
	}
	s.Subsection, s.Value = kind+":"+pattern, fmt.Sprint(ConfigFile, ".", r.files)
	r.Files[s.Value] = string(r.read(file, trusted, false).Bytes())
	return gitdir.Config{s}
}

// gitDirPattern completes a condition as git-config(1) says, and resolves the links at its start.
func (r *reader) gitDirPattern(pattern, file string) string {
	if rest, ok := strings.CutPrefix(pattern, "./"); ok {
		pattern = filepath.Dir(file) + "/" + rest
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	if pattern = r.expand(pattern); !filepath.IsAbs(pattern) {
		return "**/" + pattern
	}
	fixed, rest := doublestar.SplitPattern(pattern)
	return filepath.Join(spec.Resolve(fixed), rest)
}

func matches(kind, pattern, gitDir string) bool {
	if kind == "gitdir/i" {
		pattern, gitDir = strings.ToLower(pattern), strings.ToLower(gitDir)
	}
	return doublestar.MatchUnvalidated(pattern, gitDir)
}

// note keeps what Realm itself acts on.
func (r *reader) note(s gitdir.Setting, trusted bool) {
	switch key := s.Key(); {
	case key == "user.name":
		r.Name = s.Value
	case key == "user.email":
		r.Email = s.Value
	case trusted && (key == "gpg.program" || key == "gpg.openpgp.program"):
		r.Signing.GPGProgram = r.expand(s.Value)
	case trusted && key == "gpg.ssh.program":
		r.Signing.SSHProgram = r.expand(s.Value)
	case trusted && key == "core.excludesfile":
		r.ignore = r.expand(s.Value)
	case trusted && key == "core.attributesfile":
		r.attributes = r.expand(s.Value)
	default:
		r.chooseKey(s)
	}
}

func (r *reader) chooseKey(s gitdir.Setting) {
	switch s.Key() {
	case "commit.gpgsign":
		r.Signing.Always = isTrue(s.Value)
	case "gpg.format":
		r.Signing.Format = s.Value
	case "user.signingkey":
		r.Signing.Key = s.Value
	}
}

func isTrue(value string) bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(value))
}

func (r *reader) expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Clean(r.home) + "/" + rest
	}
	return path
}

// patterns returns an ignore or attributes file, unless a command could make it a link to another.
func (r *reader) patterns(file string) string {
	if text := r.load(file); len(text) > 0 && r.Trusts(file) {
		return strings.TrimPrefix(string(text), "\ufeff") + "\n"
	}
	return ""
}

func (r *reader) parse(file string) gitdir.Config {
	config, err := gitdir.ParseConfig(r.load(file))
	r.fail(file, err)
	return config
}

func (r *reader) load(file string) []byte {
	// O_NONBLOCK keeps a FIFO from hanging the open.
	f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if r.fail(file, err); err != nil {
		return nil
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(f, gitdir.MaxConfigBytes))
	r.fail(file, err)
	return text
}

func (r *reader) fail(file string, err error) {
	// In a linked worktree that init has not seen, .git is a file.
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		r.err = errors.Join(r.err, fmt.Errorf("%s: %w", file, err))
	}
}
