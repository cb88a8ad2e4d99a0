package cause

import (
	"regexp"
	"slices"
	"strings"

	"realm/internal/packages"
)

// aptWords are how apt and dpkg fail to install, and sudoWords how sudo fails to start anything.
var (
	aptWords = []string{
		"/var/lib/dpkg/lock", "/var/lib/apt/lists/partial", "/var/lib/apt/lists/lock", "E: Unable to locate package", "realm: apt cannot install",
		"dpkg: error: requested operation requires superuser", "apt-get: not found", "apt-get: command not found", `"apt-get": command not found`,
	}
	sudoWords = []string{
		"sudo: not found", "sudo: command not found", `"sudo": command not found`, `"no new privileges" flag`,
		"sudo must be owned by uid 0", "sudo: effective uid is not 0", "sudo: /etc/sudo.conf is owned", "sudo: unable to open /etc/sudoers", "sudo: PERM_",
	}
)

// readInstall notes an attempt to install or to become root, and returns the
// output without apt's lines. The paths that those miss are not the cause.
func (c *Clues) readInstall(tail string) string {
	has := func(word string) bool { return strings.Contains(tail, word) }
	if c.Apt, c.Sudo = slices.ContainsFunc(aptWords, has), slices.ContainsFunc(sudoWords, has); !c.Apt {
		return tail
	}
	var rest strings.Builder
	for line := range strings.Lines(tail) {
		if _, name, ok := strings.Cut(line, "Unable to locate package "); ok {
			c.addPackage(strings.TrimSpace(name))
		} else if !strings.Contains(line, "/apt/") && !strings.Contains(line, "/dpkg/") {
			rest.WriteString(line)
		}
	}
	return rest.String()
}

// In adds what the command line says, which is all that tells what sudo was to run.
func (c Clues) In(command []string) Clues {
	if !c.Apt && !c.Sudo {
		return c
	}
	var line strings.Builder
	for _, word := range command {
		// A word with a space is a script, and what follows it is not part of its last command.
		if line.WriteString(word + " "); strings.Contains(word, " ") {
			line.WriteString("\n")
		}
	}
	text := strings.ReplaceAll(End(line.String()), "\\\n", " ")
	for _, m := range regexp.MustCompile(`\bapt(?:-get)?(?: +-\S+)* +install\b([^;&|<>()#\n]*)`).FindAllStringSubmatch(text, -1) {
		c.Apt = true
		for word := range strings.FieldsSeq(m[1]) {
			c.addPackage(strings.Trim(word, `"'`))
		}
	}
	return c
}

func (c *Clues) addPackage(name string) {
	if packages.IsName(name) {
		c.Packages = add(c.Packages, name)
	}
}
