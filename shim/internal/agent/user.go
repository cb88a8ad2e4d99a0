package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"golang.org/x/sys/unix"

	"realm/spec"
)

const maxLinks = 40

var errPlanted = errors.New("it is reached through a link in a folder where an agent may write")

// user is the agent's set-up outside.
type user struct {
	agent spec.Agent
	env   map[string]string
	// granted lists the folders that any session's commands can write, free of links.
	granted []string
	// settings has the files that exist.
	settings map[string]document
	// malformed lists the files of variables that could be read only in part.
	malformed []string
}

// path returns where the user has what lies at rel in the private home.
func (u *user) path(rel string) string {
	for dir := rel; dir != "."; dir = filepath.Dir(dir) {
		complete := true
		moved := os.Expand(u.agent.Moved[dir], func(name string) string {
			complete = complete && u.env[name] != ""
			return u.env[name]
		})
		if complete && filepath.IsAbs(moved) {
			return filepath.Join(moved, rel[len(dir):])
		}
	}
	return filepath.Join(u.env["HOME"], rel)
}

// resolve follows the user's own links, as a manager of dotfiles makes them, and
// none that an agent could have pointed at something else of the user's.
func (u *user) resolve(path string) (string, error) {
	resolved, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		target, err := os.Readlink(next)
		switch rest = rest[1:]; {
		case errors.Is(err, unix.EINVAL):
			resolved = next
			continue
		case err != nil:
			return "", errors.Unwrap(err)
		case slices.ContainsFunc(u.granted, func(dir string) bool { return spec.Within(resolved, dir) }):
			return "", errPlanted
		case filepath.IsAbs(target):
			resolved = "/"
		}
		if links++; links > maxLinks {
			return "", unix.ELOOP
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, nil
}

// openResolved fails if a link has appeared in the path since it was resolved.
func openResolved(path string) (*os.File, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// readWhole closes f.
func readWhole(f *os.File, limit int64) ([]byte, error) {
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	} else if info.Size() > limit {
		return nil, fmt.Errorf("it is over %d MiB", limit>>20)
	}
	return io.ReadAll(io.LimitReader(f, limit))
}

func (u *user) read(rel string) ([]byte, error) {
	path, err := u.resolve(u.path(rel))
	if err != nil {
		return nil, err
	}
	f, err := openResolved(path)
	if err != nil {
		return nil, err
	}
	return readWhole(f, maxDocumentBytes)
}

func (u *user) readDocument(rel string) (document, error) {
	data, err := u.read(rel)
	if err != nil {
		return nil, err
	}
	return parse(rel, data)
}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

// load reads the settings and the files of variables. These say where keys are
// sent, so one that this session's commands can write is left out.
func (s *Setup) load() error {
	u := &s.user
	for _, rel := range slices.Concat(u.agent.Dotenv, sorted(u.agent.Settings)) {
		_, isSettings := u.agent.Settings[rel]
		data, err := u.read(rel)
		switch {
		case absent(err):
		case errors.Is(err, errPlanted):
			s.leaveOut(u.path(rel), err)
		case !s.Outside.Trusts(u.path(rel)):
			s.leaveOut(u.path(rel), errors.New("this session's commands can write it"))
		case !isSettings:
			// Other programs use this file of variables too, so it may be a folder or in another
			// syntax. Neither stops the agent's start.
			if !u.addVariables(data) {
				u.malformed = append(u.malformed, u.path(rel))
				// Realm's parser stops at a bad line, while the agent's own skips it. Read line by line
				// to get what the agent would.
				for line := range bytes.Lines(data) {
					u.addVariables(line)
				}
			}
		default:
			if err == nil {
				u.settings[rel], err = parse(rel, data)
			}
			if err != nil {
				return spec.Errorf(spec.SchemaInvalid, "cannot read %s: %w", u.path(rel), err).
					WithHint("correct that file, or move it aside; one in another format belongs under the agent's copy, not its settings")
			}
		}
	}
	return nil
}

// addVariables takes those that the user's environment lacks, and reports whether all of data was read.
func (u *user) addVariables(data []byte) bool {
	variables, err := godotenv.UnmarshalBytes(data)
	for name, value := range variables {
		if name != "" && u.env[name] == "" {
			u.env[name] = value
		}
	}
	return err == nil
}

// members returns the names in the object at a place, or one empty name for no place.
func (u *user) members(each string) []string {
	if each == "" {
		return []string{""}
	}
	at := placeOf(each, "")
	object := u.settings[at.file]
	if each != at.file+"#" {
		object, _ = at.part.get(object).(document)
	}
	return sorted(object)
}

// place is where a value is, both outside and inside: a variable, or a part of a file.
type place struct {
	variable, file string
	part           part
}

// placeOf puts member for "*".
func placeOf(text, member string) place {
	if name, ok := strings.CutPrefix(text, "$"); ok {
		return place{variable: name}
	}
	file, within, _ := strings.Cut(text, "#")
	return place{file: file, part: partOf(within).with("*", member)}
}

func (p place) String() string {
	if p.variable != "" {
		return p.variable
	}
	return p.file + "#" + strings.Join(p.part, "/")
}

// find returns the text at a place. Where a setting only names a variable, it
// returns that variable's text and place.
func (u *user) find(at place) (string, place) {
	if at.variable == "" {
		text := at.part.text(u.settings[at.file])
		name := referenced(text)
		if name == "" {
			return text, at
		}
		at = place{variable: name}
	}
	return u.env[at.variable], at
}
