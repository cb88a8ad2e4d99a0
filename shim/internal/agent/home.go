package agent

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"realm/spec"
)

// home is the private home. Commands may be changing it, and no link that they
// leave leads a write out of it.
type home struct {
	*os.Root
	// The sandbox's user owns it, who is not the shim's if that is root.
	uid, gid int
}

// Furnish brings the user's settings and files into the private home. What else
// the agent keeps there, such as its conversations, stays.
func (s *Setup) Furnish() error {
	root, err := os.OpenRoot(s.Home)
	if err != nil {
		return unfurnished(err)
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil {
		return unfurnished(err)
	}
	owner := info.Sys().(*syscall.Stat_t)
	h, known, described := home{root, int(owner.Uid), int(owner.Gid)}, s.replacer(), s.user.agent
	if err := s.copyAll(h, known); err != nil {
		return unfurnished(err)
	}
	for _, rel := range sorted(described.Files) {
		err = errors.Join(err, h.write(rel, []byte(described.Files[rel]), 0o600, time.Time{}))
	}
	for _, rel := range sorted(described.Settings) {
		err = errors.Join(err, s.writeSettings(h, rel, known))
	}
	return unfurnished(err)
}

func unfurnished(err error) error {
	if err == nil {
		return nil
	}
	return spec.Errorf(spec.StateUnusable, "cannot write the agent's files in the private home: %w", err).
		WithHint("make room; or remove what stands in the way, with `realmctl shell`")
}

func (s *Setup) writeSettings(h home, rel string, known *strings.Replacer) error {
	how := s.user.agent.Settings[rel]
	doc := s.settingsInside(rel, how, known, func() document {
		// This is the file that the agent has kept in the private home. If it cannot be read,
		// start afresh, as the agent would.
		data, _ := h.read(rel)
		doc, _ := parse(rel, data)
		return doc
	})
	if len(doc) == 0 {
		// An agent takes an empty login for a broken one.
		if err := h.Remove(rel); !absent(err) {
			return err
		}
		return nil
	}
	data, err := format(rel, doc)
	if err != nil {
		return err
	}
	return h.write(rel, data, 0o600, time.Time{})
}

// settingsInside returns one file as the agent is to find it. had gives what is there now.
func (s *Setup) settingsInside(rel string, how spec.AgentSettings, known *strings.Replacer, had func() document) document {
	users, doc := s.user.settings[rel], document{}
	if how.Only == nil {
		doc = scrub(users, position{}, known).(document)
	} else {
		merge(doc, had(), true)
	}
	for _, text := range how.Only {
		p := partOf(text).with(workspaceKey, s.Workspace)
		at := position{}
		for _, key := range p {
			at = at.member(key)
		}
		if value := scrub(p.get(users), at, known); value != nil {
			p.set(doc, value)
		} else {
			p.remove(doc)
		}
	}
	for _, at := range s.keys {
		// Remove each place that the description names as a key, whether or not its name looks
		// secret. A key that is lent gets its stand-in from s.placed.
		if at.file == rel && referenced(at.part.text(users)) == "" {
			at.part.remove(doc)
		}
	}
	for _, text := range how.Drop {
		partOf(text).with(workspaceKey, s.Workspace).remove(doc)
	}
	for _, p := range s.placed {
		if p.file == rel {
			p.part.set(doc, p.value)
		}
	}
	merge(doc, instance(how.Default, s.Workspace).(document), false)
	merge(doc, instance(how.Set, s.Workspace).(document), true)
	return doc
}

func (h home) read(rel string) ([]byte, error) {
	f, err := h.OpenFile(rel, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return readWhole(f, maxDocumentBytes)
}

// write replaces a file in one step, since another agent may be reading it.
func (h home) write(rel string, data []byte, mode fs.FileMode, modified time.Time) error {
	temporary := filepath.Join(filepath.Dir(rel), ".realm-"+rand.Text())
	if err := h.makeFolder(filepath.Dir(rel)); err != nil {
		return err
	}
	f, err := h.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chown(h.uid, h.gid), f.Close(), h.Chtimes(temporary, time.Time{}, modified)); err == nil {
		err = h.Rename(temporary, rel)
	}
	if err != nil {
		_ = h.Remove(temporary)
	}
	return err
}

func (h home) makeFolder(rel string) error {
	if _, err := h.Stat(rel); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := h.makeFolder(filepath.Dir(rel)); err != nil {
		return err
	}
	if err := h.Mkdir(rel, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return h.Lchown(rel, h.uid, h.gid)
}
