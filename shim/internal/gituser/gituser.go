// Package gituser finds the name and email that the user commits under. It
// reads their global git config and nothing of a repository's, and runs no
// program: the git on PATH may be a workspace's.
package gituser

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/gcfg"
)

const (
	// maxIncludes bounds the files read, so that a cycle ends.
	maxIncludes  = 64
	maxFileBytes = 1 << 20
)

// User is what git calls user.name and user.email.
type User struct{ Name, Email string }

// Config returns the user as the text of a git config file.
func (u User) Config() string {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	text := "[user]\n"
	if u.Name != "" {
		text += "\tname = \"" + quote(u.Name) + "\"\n"
	}
	if u.Email != "" {
		text += "\temail = \"" + quote(u.Email) + "\"\n"
	}
	return text
}

// Find returns the user as git would see them in the repository at gitDir. With
// an error comes what could be read in spite of it.
func Find(getenv func(string) string, gitDir string) (User, error) {
	r := reader{home: getenv("HOME"), gitDir: gitDir}
	files := []string{filepath.Join(cmp.Or(getenv("XDG_CONFIG_HOME"), r.home+"/.config"), "git/config"), r.home + "/.gitconfig"}
	if file := getenv("GIT_CONFIG_GLOBAL"); file != "" {
		files = []string{file}
	}
	for _, file := range files {
		r.read(file)
	}
	return r.user, r.err
}

type reader struct {
	home, gitDir string
	user         User
	files        int
	err          error
}

func (r *reader) read(file string) {
	if r.files++; r.files > maxIncludes {
		return
	}
	err := parse(file, func(section, condition, key, value string) {
		switch name := strings.ToLower(section + "." + key); {
		case name == "user.name" && condition == "":
			r.user.Name = value
		case name == "user.email" && condition == "":
			r.user.Email = value
		case name == "include.path", name == "includeif.path" && r.holds(condition, file):
			if value = r.expand(value); !filepath.IsAbs(value) {
				value = filepath.Join(filepath.Dir(file), value)
			}
			r.read(value)
		}
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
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

func parse(file string, each func(section, subsection, key, value string)) (err error) {
	// O_NONBLOCK keeps a FIFO from hanging the open.
	f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes))
	if err != nil {
		return err
	}
	defer func() {
		// gcfg panics on some quoting mistakes.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return gcfg.ReadWithCallback(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))), func(section, subsection, key, value string, _ bool) error {
		each(section, subsection, key, value)
		return nil
	})
}
