package gitdir

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file has the checks by which git refuses an object from another
// repository. A forged tree could have a checkout write into .git or above it.

const gitlinkMode = 0o160000

var commitHeader = lazyRegexp(`^tree [0-9a-f]+\n(parent [0-9a-f]+\n)*` +
	`author [^<>\n]* <[^<>\n]*> (0|[1-9]\d{0,17}) [+-]\d{4}\ncommitter [^<>\n]* <[^<>\n]*> (0|[1-9]\d{0,17}) [+-]\d{4}\n`)

func checkCommit(o object, hashSize int) (commit, error) {
	header := commitHeader().Find(o.content)
	c := parseCommit(object{o.kind, header})
	if len(c.tree) != hashSize || slices.Contains(o.content, 0) || slices.ContainsFunc(c.parents, func(id ID) bool { return len(id) != hashSize }) {
		return c, errors.New("it is malformed")
	}
	// Git takes no later line for a parent, and neither may those who walk by parseCommit.
	if len(parseCommit(o).parents) != len(c.parents) {
		return c, errors.New("it names a parent out of place")
	}
	return c, nil
}

// parseTree is strict for a new tree. Old ones may have flaws that git tolerates.
func parseTree(content []byte, hashSize int, strict bool) (map[string]treeEntry, error) {
	entries, last := map[string]treeEntry{}, ""
	for c := (cursor{rest: content}); len(c.rest) > 0; {
		digits, name, id := string(c.until(' ')), string(c.until(0)), ID(c.take(hashSize))
		mode, err := strconv.ParseUint(digits, 8, 32)
		// A folder sorts as if its name ended in a slash.
		key := name
		if mode == treeMode {
			key += "/"
		}
		_, twice := entries[name]
		known := slices.Contains([]string{"100644", "100755", "100664", "120000", "40000", "160000"}, digits)
		if c.bad || err != nil || twice || strict && (!known || key <= last || strings.Trim(string(id), "\x00") == "") {
			return nil, errors.New("its tree is malformed")
		}
		entries[name], last = treeEntry{id, uint32(mode)}, key
	}
	return entries, nil
}

func checkName(name string, mode uint32) error {
	switch {
	case name == "" || name == "." || name == ".." || strings.Contains(name, "/"):
		return errors.New("is not a file's name")
	case spells(name, ".git"):
		return errors.New("would be checked out as .git")
	case spells(name, ".gitmodules") && !isRegular(mode):
		return errors.New("is not a regular file")
	}
	return nil
}

// spells reports whether some file system takes name for the dotted name want.
// HFS+ passes over certain code points; NTFS has short names, streams, and
// backslashes, and drops the dots and spaces at the end.
func spells(name, want string) bool {
	name = strings.Map(func(r rune) rune {
		if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
			return -1
		}
		return r
	}, strings.ToLower(name))
	return slices.ContainsFunc(strings.Split(name, `\`), func(part string) bool {
		part, _, _ = strings.Cut(part, ":")
		part = strings.TrimRight(part, ". ")
		return part == want || part == want[1:min(len(want), 7)]+"~1"
	})
}

func checkModules(content []byte) error {
	settings, err := ParseConfig(content)
	for _, s := range settings {
		climbs := slices.Contains(strings.FieldsFunc(s.Subsection, func(r rune) bool { return r == '/' || r == '\\' }), "..")
		runs := (s.Name == "url" || s.Name == "update") && !s.Harmless()
		if s.Section == "submodule" && (climbs || runs || s.Name == "path" && (strings.HasPrefix(s.Value, "-") || strings.ContainsAny(s.Value, "\r\n"))) {
			return fmt.Errorf("%.100q would have git run a program, or write outside the submodule", s.Key())
		}
	}
	return err
}
