package layout

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"realm/sandbox/internal/packaged"
	"realm/sandbox/internal/skeleton"
	"realm/spec"
	"realm/spec/profile"
)

// etcAllowed is what programs need from /etc, and tells nothing of the user,
// the machine or their secrets. These are shown as the host has them, edits and
// all. Patterns match names within one folder.
var etcAllowed = map[string][]string{
	"/etc": {
		"alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "os-release", "debian_version", "lsb-release",
		"localtime", "timezone", "locale.alias", "services", "protocols", "netconfig", "mime.types", "magic",
		"shells", "inputrc", "terminfo", "manpath.config", "groff", "fonts", "vim", "gdb", "xml", "sgml",
		"python3*", "perl", "java*", ".java", "php", "R", "mono", "ca-certificates", "crypto-policies",
		"rpc", "matplotlibrc", "ocamlfind.conf", "ocamlfind.conf.d", "texmf", "papersize", "ImageMagick*", "ghostscript",
	},
	"/etc/ssl":               {"certs", "cert.pem", "openssl.cnf"},
	"/etc/pki":               {"ca-trust", "java"},
	"/etc/pki/tls":           {"certs", "cert.pem", "openssl.cnf"},
	"/etc/maven":             {"m2.conf", "logging"},
	"/etc/postgresql-common": {"user_clusters"},
	"/etc/dpkg":              {"origins"},
}

// system is a root file system: nodes built in memory, and read-only binds.
type system struct {
	// rootfs is empty for the host's own system.
	rootfs string
	nodes  []skeleton.Node
	binds  []profile.Bind
	masks  []spec.Mask
}

// adoptHost adds the host's programs and libraries.
func (s *system) adoptHost() error {
	for _, path := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"} {
		s.adopt(path)
	}
	for dir, patterns := range etcAllowed {
		entries, err := os.ReadDir(dir)
		if err != nil && dir == "/etc" {
			return err
		}
		for _, entry := range entries {
			for _, pattern := range patterns {
				if ok, _ := filepath.Match(pattern, entry.Name()); ok {
					s.adopt(filepath.Join(dir, entry.Name()))
				}
			}
		}
	}
	return nil
}

// adopt shows a host path at the same place inside, if the host has it.
func (s *system) adopt(path string) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return
	}
	info, err := os.Stat(resolved)
	switch {
	case err != nil:
	case resolved != path && spec.Within(resolved, "/usr"):
		// Programs read the name of the time zone from its link.
		s.link(path, resolved)
	case info.IsDir():
		s.nodes = append(s.nodes, skeleton.Node{Path: path, BindOf: resolved})
	case info.Mode().IsRegular():
		s.nodes = append(s.nodes, skeleton.Node{Path: path, Mode: 0o644, CopyOf: resolved})
	}
}

// packagedDir is where the container has the copy of /etc's public files.
const packagedDir = spec.OwnDir + "/etc"

// bindPackaged returns where the host has that copy. Without one the session only shows less.
func (s *system) bindPackaged(cache string) (mirror string) {
	if cache == "" {
		return ""
	}
	mirror, err := packaged.Mirror("", cache)
	if err != nil {
		logrus.WithError(err).Warn("cannot copy the public files of /etc")
	}
	if mirror != "" {
		s.binds = append(s.binds, profile.Bind{Source: mirror, Target: packagedDir})
	}
	return mirror
}

// adoptPackaged links each name that /etc still lacks to the copy, which so costs one mount.
func (s *system) adoptPackaged(mirror string, own []profile.Bind) {
	if mirror == "" {
		return
	}
	taken := s.taken(own)
	var fill func(below string)
	fill = func(below string) {
		entries, _ := os.ReadDir(mirror + below)
		for _, entry := range entries {
			name := below + "/" + entry.Name()
			if whole, some := taken["/etc"+name]; !some {
				s.link("/etc"+name, packagedDir+name)
			} else if !whole {
				fill(name)
			}
		}
	}
	fill("")
}

// adoptLinks leaves out a link that a mount would cover, or would have to pass
// through: masks follow no link.
func (s *system) adoptLinks(links map[string]string, own []profile.Bind) {
	for _, path := range slices.Sorted(maps.Keys(links)) {
		taken := s.taken(own)
		_, inTheWay := taken[path]
		for dir := path; dir != "/"; dir = filepath.Dir(dir) {
			inTheWay = inTheWay || taken[dir]
		}
		if !inTheWay {
			s.link(path, links[path])
		}
	}
}

// taken has true for each path of the root, and false for the folders above those.
func (s *system) taken(own []profile.Bind, more ...string) map[string]bool {
	taken := map[string]bool{}
	take := func(path string) {
		for dir := filepath.Dir(path); dir != "/" && !taken[dir]; dir = filepath.Dir(dir) {
			taken[dir] = false
		}
		taken[path] = true
	}
	for _, n := range s.nodes {
		take(n.Path)
	}
	for _, b := range own {
		take(b.Target)
	}
	for _, path := range append([]string{"/proc", "/sys", "/dev", "/tmp", "/run"}, more...) {
		take(path)
	}
	return taken
}

func (s *system) link(path, target string) {
	s.nodes = append(s.nodes, skeleton.Node{Path: path, Mode: fs.ModeSymlink, Content: target})
}

func (s *system) file(path, content string) {
	s.nodes = append(s.nodes, skeleton.Node{Path: path, Mode: 0o644, Content: content})
}

// furnish adds the files that are Realm's own on any system.
func (s *system) furnish(id profile.Identity, extra map[string]string, own []profile.Bind) {
	userName, groupName := names(id)
	shell := "/bin/sh"
	if s.holdsAny("/bin/bash") {
		shell = "/bin/bash"
	}
	field := strings.NewReplacer(":", "_", "\n", "_").Replace
	passwd := fmt.Sprintf("%s:x:%d:%d::%s:%s\n", field(userName), id.UID, id.GID, profile.Home, shell)
	group := fmt.Sprintf("%s:x:%d:\n", field(groupName), id.GID)
	if id.UID != 0 {
		passwd += "root:x:0:0::/root:/bin/false\n"
		group += "root:x:0:\n"
	}
	// Files of every other host user show as nobody's.
	s.file("/etc/passwd", passwd+"nobody:x:65534:65534::/nonexistent:/bin/false\n")
	s.file("/etc/group", group+"nogroup:x:65534:\n")
	s.file("/etc/hostname", profile.Hostname+"\n")
	s.file("/etc/hosts", "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 "+profile.Hostname+"\n")
	s.file("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\nrpc: files\n")
	s.file("/etc/bash.bashrc", `PS1='(realm) \w\$ '`+"\n")
	for path, content := range extra {
		s.file(path, content)
	}
	s.link(profile.Control, profile.Supervisor)
	s.link("/etc/mtab", "/proc/self/mounts")
	s.link(profile.DevLink, "/dev")
	s.link("/var/tmp", "/tmp")
	s.link("/var/run", "/run")
	// A workspace under /var/tmp must be at that path, not behind the link to /tmp.
	s.nodes = slices.DeleteFunc(s.nodes, func(n skeleton.Node) bool {
		return spec.Within(n.Path, "/var") && slices.ContainsFunc(own, func(b profile.Bind) bool { return spec.Within(b.Target, n.Path) })
	})
	s.nodes = append(s.nodes,
		skeleton.Node{Path: profile.MaskFile},
		skeleton.Node{Path: profile.MaskDir, Mode: fs.ModeDir},
		skeleton.Node{Path: profile.Shadow, Mode: fs.ModeDir},
	)
}
