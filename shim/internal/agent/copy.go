package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"realm/spec"
)

// Bounds on what one agent's description brings in.
const (
	maxCopies    = 50_000
	maxCopyBytes = 1 << 30
	maxCopyDepth = 32
)

var errTooMuch = fmt.Errorf("over %d files or %d MiB would be copied", maxCopies, maxCopyBytes>>20)

// copier brings in the user's instructions, skills and commands. They are
// copied and not mounted, so that tokens can be taken out, and the agent's own
// writes stay inside.
type copier struct {
	*Setup
	home    home
	known   *strings.Replacer
	rules   *spec.Rules
	copied  map[string]bool
	visited int
	bytes   int64
	// reserved has the state folder and the files of the policy's secrets, free of links.
	reserved []string
	// redacted lists the files that a secret was taken out of, and binaries those that were left out for one.
	redacted, binaries []string
}

func (s *Setup) copyAll(h home, known *strings.Replacer) error {
	c := &copier{Setup: s, home: h, known: known, rules: spec.NewRules(s.Policy), copied: map[string]bool{}, reserved: s.reserved()}
	for _, rel := range s.user.agent.Copy {
		if err := c.follow(s.user.path(rel), rel, nil); errors.Is(err, errTooMuch) {
			s.leaveOut("the rest of "+s.user.path(rel), err)
			break
		} else if err != nil {
			return err
		}
	}
	if len(c.binaries) > 0 {
		s.notify("take the secret out of it, or delete it if it is a cache", "left out, as a binary file that holds a key or token: %s", few(c.binaries))
	}
	if len(c.redacted) > 0 {
		s.notify("if one needs its secret, have it read a variable, and set that with secrets in the policy", "what looks like a secret was taken out of the copy of %s", few(c.redacted))
	}
	// Remove the copies whose source has gone, going by the last start's list. A command can
	// edit that list, but it can only name files in the private home, which the command
	// could remove itself.
	list := filepath.Join(".cache/realm", s.name+".copied")
	before, _ := h.read(list)
	for rel := range strings.SplitSeq(string(before), "\x00") {
		if !c.copied[rel] {
			_ = h.Remove(rel)
		}
	}
	if now := []byte(strings.Join(sorted(c.copied), "\x00")); !bytes.Equal(before, now) {
		return h.write(list, now, 0o600, time.Time{})
	}
	return nil
}

func (s *Setup) reserved() []string {
	paths := []string{spec.Resolve(s.StateDir)}
	for _, secret := range s.Policy.Secrets {
		if secret.File != "" {
			paths = append(paths, spec.Resolve(secret.File))
		}
	}
	for _, entry := range s.Policy.EgressAllow {
		if entry.Inject != nil {
			paths = append(paths, spec.Resolve(entry.Inject.File))
		}
	}
	return paths
}

// isPolicy reports whether data is a Realm policy, which must not be copied inside. It
// goes by the content, so that it finds a backup too. Only a policy with workspaceRoots
// can have started a session.
func isPolicy(data []byte) bool {
	if !bytes.Contains(data, []byte(`"workspaceRoots"`)) {
		return false
	}
	_, err := spec.ParsePolicy(data)
	return err == nil
}

// follow is visit for a path that may lead through links.
func (c *copier) follow(path, rel string, above []string) error {
	resolved, err := c.user.resolve(path)
	if err == nil {
		return c.visit(resolved, rel, above)
	} else if !absent(err) {
		c.leaveOut(path, err)
	}
	return nil
}

// visit copies path to rel. above holds the folders that led to it.
func (c *copier) visit(path, rel string, above []string) error {
	info, err := os.Lstat(path)
	if c.visited++; c.visited > maxCopies {
		return errTooMuch
	}
	switch {
	case err != nil:
	case slices.ContainsFunc(c.reserved, func(own string) bool { return spec.Within(path, own) }):
		c.leaveOwn(path)
	case info.Mode()&fs.ModeSymlink != 0:
		return c.follow(path, rel, above)
	case info.Mode().IsRegular():
		return c.file(path, rel, info)
	case info.IsDir() && info.Name() != ".git" && len(above) < maxCopyDepth && !slices.Contains(above, path) && !c.credential(path, rel, true, nil):
		return c.folder(path, rel, append(above, path))
	}
	return nil
}

func (c *copier) folder(path, rel string, above []string) error {
	f, err := openResolved(path)
	if err != nil {
		c.leaveOut(path, err)
		return nil
	}
	names, _ := f.Readdirnames(0)
	f.Close()
	for _, name := range names {
		if err := c.visit(filepath.Join(path, name), filepath.Join(rel, name), above); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) leaveOwn(path string) {
	c.notify("name narrower folders under the agent's copy", "%s is left out: it is Realm's state, its policy, or one of its secrets", path)
}

// credential judges both names, since a link may give one an innocent name.
func (c *copier) credential(path, rel string, isDir bool, data []byte) bool {
	return slices.ContainsFunc([]string{path[1:], rel}, func(name string) bool {
		return name != "" && c.rules.Credential(name, isDir, func() []byte { return data }).Denied
	})
}

func (c *copier) file(path, rel string, info fs.FileInfo) error {
	_, isSettings := c.user.agent.Settings[rel]
	if _, isReplaced := c.user.agent.Files[rel]; isSettings || isReplaced || c.credential(path, rel, false, nil) {
		return nil
	}
	if c.bytes += info.Size(); c.bytes > maxCopyBytes {
		return errTooMuch
	}
	// A copy bears the time of its source's last change, so an edit of either shows.
	// A few bits of the keys' sum are added, so it is also made anew for a new key.
	changed := time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix()).Add(time.Duration(uint16(c.keysSum)))
	if had, err := c.home.Lstat(rel); err == nil && had.ModTime().Equal(changed) {
		c.copied[rel] = true
		return nil
	} else if err == nil && had.IsDir() {
		_ = c.home.RemoveAll(rel)
	}
	var data []byte
	f, err := openResolved(path)
	if err == nil {
		data, err = readWhole(f, maxDocumentBytes)
	}
	if err != nil {
		c.leaveOut(path, err)
		return nil
	}
	if c.credential(path, rel, false, data) {
		return nil
	}
	switch text, redacted := string(data), false; {
	case isPolicy(data):
		c.leaveOwn(path)
		return nil
	case !strings.Contains(text, fence):
		if data, redacted = c.cleanText(rel, text); redacted {
			c.redacted = append(c.redacted, path)
		}
	case c.binaryHoldsSecret(text):
		c.binaries = append(c.binaries, path)
		return nil
	}
	if err := c.home.write(rel, data, info.Mode().Perm()|0o600, changed); errors.Is(err, syscall.ENOSPC) {
		return err
	} else if err != nil {
		c.leaveOut(path, err)
		return nil
	}
	c.copied[rel] = true
	return nil
}
