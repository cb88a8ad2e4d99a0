package debian

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"realm/internal/packages"
	"realm/spec"
)

// maxControlBytes bounds a package's scripts and lists of sums, which for the largest is 10 MiB.
const maxControlBytes = 128 << 20

// deeds tell by a script's words what is missing without it.
var deeds = []struct {
	what  string
	words []string
}{
	{"alternatives", []string{"update-alternatives"}},
	{"users", []string{"adduser", "useradd", "addgroup", "groupadd", "systemd-sysusers"}},
	{"services", []string{"invoke-rc.d", "update-rc.d", "deb-systemd-", "systemctl"}},
	{"configuration", []string{"ucf ", "debconf/confmodule"}},
	{"byte code", []string{"py3compile", "emacs-package-install"}},
}

// alternative is a link that a script would have update-alternatives make.
type alternative struct {
	link, target string
	priority     int
	owner        *packages.Package
}

// readScripts notes in p the scripts that would run at an install. It reads them as text.
func readScripts(control io.Reader, p *packages.Package) (found []alternative, err error) {
	limited := &io.LimitedReader{R: control, N: maxControlBytes}
	for archive := tar.NewReader(limited); ; {
		h, err := archive.Next()
		if limited.N == 0 {
			return nil, spec.Errorf(spec.LimitExceeded, "its control files have over %d MiB", maxControlBytes>>20)
		} else if errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		name := filepath.Base(h.Name)
		if name != "preinst" && name != "postinst" || slices.Contains(p.Scripts, name) {
			continue
		}
		data, err := io.ReadAll(io.LimitReader(archive, 1<<20))
		if err != nil {
			return nil, err
		}
		script := string(data)
		p.Scripts = append(p.Scripts, name)
		for _, deed := range deeds {
			if !slices.Contains(p.ScriptsDo, deed.what) && slices.ContainsFunc(deed.words, func(word string) bool { return strings.Contains(script, word) }) {
				p.ScriptsDo = append(p.ScriptsDo, deed.what)
			}
		}
		found = append(found, readAlternatives(script, p)...)
	}
}

// readAlternatives finds "--install LINK NAME TARGET PRIORITY [--slave LINK NAME
// TARGET]..." where the script spells the paths out, as debhelper's do.
func readAlternatives(script string, owner *packages.Package) (found []alternative) {
	plain := func(path string) bool {
		return filepath.IsAbs(path) && filepath.Clean(path) == path && !strings.ContainsAny(path, "$`*?\\")
	}
	for line := range strings.Lines(strings.NewReplacer("\\\n", " ", `"`, "", "'", "", ";", " ").Replace(script)) {
		words := strings.Fields(line)
		if !slices.Contains(words, "update-alternatives") || strings.HasPrefix(words[0], "#") {
			continue
		}
		priority := 0
		for i, word := range words[:max(0, len(words)-3)] {
			if word == "--install" && i+4 < len(words) {
				priority, _ = strconv.Atoi(words[i+4])
			} else if word != "--slave" {
				continue
			}
			if link, target := words[i+1], words[i+3]; plain(link) && plain(target) {
				found = append(found, alternative{link, target, priority, owner})
			}
		}
	}
	return found
}

// linkAlternatives makes each link that the system lacks. Without them there
// would be no awk, vi or libblas.so.3, for example.
func (l *layer) linkAlternatives(all []alternative) {
	slices.SortStableFunc(all, func(a, b alternative) int { return cmp.Compare(b.priority, a.priority) })
	for _, a := range all {
		if l.has(a.target) && l.link(a.link, a.target) && !strings.HasPrefix(a.link, "/usr/share/man/") {
			a.owner.Links = append(a.owner.Links, a.link)
		}
	}
}
