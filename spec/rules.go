package spec

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
)

// HeadBytes is how much of a file a content rule reads.
const HeadBytes = 1 << 20

// Rules judges paths by name and content. Paths are clean, free of links and
// relative to the workspace or mount. What depends on a repository's own files,
// such as core.hooksPath, is not known here.
type Rules struct {
	credentialAllow, credentialDeny, protectAllow, protect globs
}

// Verdict is the zero value where no rule applies.
type Verdict struct {
	// Denied says that the path is a credential, or is protected.
	Denied bool
	// Rule is the deciding pattern, and Key the policy key that lists it, or
	// empty for a built-in one.
	Rule, Key string
}

// NewRules returns the built-in rules as a policy adjusts them.
func NewRules(p *Policy) *Rules {
	return &Rules{globs(p.CredentialAllow), globs(p.CredentialDeny), globs(p.ProtectAllow), globs(p.Protect)}
}

// Credential judges whether rel may be neither read nor written. head returns
// the start of a regular file; it is called only for a name that needs it.
func (r *Rules) Credential(rel string, isDir bool, head func() []byte) Verdict {
	return decide(rel, isDir, "credentialDeny", r.credentialDeny, "credentialAllow", r.credentialAllow, func() string {
		return credentialRule(rel, isDir, head)
	})
}

// Protected judges whether rel may be read but not written.
func (r *Rules) Protected(rel string, isDir bool) Verdict {
	return decide(rel, isDir, "protect", r.protect, "protectAllow", r.protectAllow, func() string { return protectedRule(rel) })
}

// Notable reports whether a rule may apply to the name in the folder dir,
// whatever its content. It is quick enough to ask of every file in a tree.
func (r *Rules) Notable(dir, name string, isDir bool) bool {
	// Every built-in rule has a segment that starts with a dot, or is one of these.
	if len(r.credentialDeny)+len(r.protect) == 0 && name[0] != '.' && (dir == "." || dir[0] != '.') && !strings.Contains(dir, "/.") {
		switch path.Ext(name) {
		case ".pem", ".key", ".p12", ".pfx":
		default:
			if name != "npmrc" && name != "pip.conf" && !strings.HasPrefix(name, "id_") {
				return false
			}
		}
	}
	rel, byContent := path.Join(dir, name), false
	head := func() []byte { byContent = true; return nil }
	return r.Credential(rel, isDir, head).Denied || byContent || r.Protected(rel, isDir).Denied
}

// Unprotected returns the protectAllow pattern that matches rel, if one does.
func (r *Rules) Unprotected(rel string, isDir bool) string { return r.protectAllow.match(rel, isDir) }

// HasProtectAllow reports whether the policy lifts any protection.
func (r *Rules) HasProtectAllow() bool { return len(r.protectAllow) > 0 }

// UnprotectsWithin reports whether a protectAllow pattern names a path below the folder rel.
func (r *Rules) UnprotectsWithin(rel string) bool {
	return slices.ContainsFunc(r.protectAllow, func(glob string) bool {
		return strings.HasPrefix(strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/"), rel+"/")
	})
}

// Dependency returns the name of the folder of installed dependencies that rel
// is or lies in, if there is one.
func Dependency(rel string) string {
	for _, name := range []string{"node_modules", "site-packages"} {
		if strings.Contains(rel, name) && strings.Contains("/"+rel+"/", "/"+name+"/") {
			return name
		}
	}
	return ""
}

// Installed reports whether v, a verdict on rel, is waived because rel lies
// among installed dependencies. A pattern that names their folder is not.
func (v Verdict) Installed(rel string) bool {
	folder := Dependency(rel)
	return v.Denied && folder != "" && !strings.Contains(v.Rule, folder)
}

// decide lets the allow list lift any rule, so that it can make an exception
// within a folder that the deny list names.
func decide(rel string, isDir bool, denyKey string, deny globs, allowKey string, allow globs, builtIn func() string) Verdict {
	v := Verdict{Denied: true, Rule: deny.match(rel, isDir), Key: denyKey}
	if v.Rule == "" {
		v.Rule, v.Key = builtIn(), ""
	}
	if v.Rule == "" {
		return Verdict{}
	}
	if lifted := allow.match(rel, isDir); lifted != "" {
		return Verdict{Rule: lifted, Key: allowKey}
	}
	return v
}

// globs read as in .gitignore: one with no inner slash matches a name at any
// depth, a final slash asks for a folder, and a folder covers all below it.
type globs []string

func (g globs) match(rel string, isDir bool) string {
	for _, glob := range g {
		pattern, wantsDir := strings.CutSuffix(glob, "/")
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
		for p, dir := rel, isDir; p != "." && p != "/"; p, dir = path.Dir(p), true {
			if (dir || !wantsDir) && doublestar.MatchUnvalidated(pattern, p) {
				return glob
			}
		}
	}
	return ""
}

var (
	credentialFolders = []string{".ssh", ".gnupg", ".azure", ".config/gcloud"}
	credentialFiles   = []string{".aws/credentials", ".aws/config", ".kube/config", ".docker/config.json", ".netrc", ".git-credentials", ".pypirc",
		".cargo/credentials.toml", ".cargo/credentials", ".gem/credentials"}
	sshKeys      = []string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}
	envTemplates = []string{".example", ".sample", ".template", ".dist"}
	npmSecret    = sync.OnceValue(func() *regexp.Regexp {
		// A value such as ${NPM_TOKEN} only names a variable.
		return regexp.MustCompile(`(?mi)^[^#;\n]*(_authToken|_auth|_password)"?[ \t]*=[ \t]*"?([^$"\s]|\$[^{])`)
	})
	// A token may stand alone, in the place of the user's name.
	urlSecret = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^[^#;\n]*://[^/\s@]+@`) })
)

func credentialRule(rel string, isDir bool, head func() []byte) string {
	for _, folder := range credentialFolders {
		if strings.Contains(rel, folder) && (strings.Contains("/"+rel, "/"+folder+"/") || isDir && endsWith(rel, folder)) {
			return folder + "/"
		}
	}
	// A folder named .env is a Python environment.
	if isDir {
		return ""
	}
	for _, file := range credentialFiles {
		if endsWith(rel, file) {
			return file
		}
	}
	name := path.Base(rel)
	switch ext := path.Ext(name); {
	case name == ".env":
		return name
	case strings.HasPrefix(name, ".env.") && !slices.Contains(envTemplates, ext):
		return ".env.*"
	case ext == ".p12", ext == ".pfx":
		return "*" + ext
	case (ext == ".pem" || ext == ".key") && bytes.Contains(head(), []byte("PRIVATE KEY")):
		return "*" + ext + " that holds a private key"
	case (name == ".npmrc" || endsWith(rel, "etc/npmrc")) && npmSecret().Match(head()):
		return ".npmrc that holds a token or password"
	case name == "pip.conf" && urlSecret().Match(head()):
		return "pip.conf that holds a password"
	case ext == ".pub":
		return ""
	}
	for _, key := range sshKeys {
		if strings.HasPrefix(name, key) {
			return key + "*"
		}
	}
	return ""
}

// endsWith compares whole segments.
func endsWith(rel, suffix string) bool {
	before, ok := strings.CutSuffix(rel, suffix)
	return ok && (before == "" || before[len(before)-1] == '/')
}

// ProtectedAtTop lists what editors and agents on the host run or obey.
func ProtectedAtTop() []string {
	return []string{".mcp.json", ".envrc", ".claude", ".codex", ".gemini", ".cursor", ".omp", ".vscode", ".idea"}
}

func protectedRule(rel string) string {
	if top, _, _ := strings.Cut(rel, "/"); slices.Contains(ProtectedAtTop(), top) {
		return top
	}
	if !strings.Contains(rel, ".git") {
		return ""
	}
	segments := strings.Split(rel, "/")
	at := slices.Index(segments, ".git")
	switch {
	case at < 0:
		return ""
	case at == len(segments)-1:
		return ".git"
	}
	inside := segments[at+1:]
	// A submodule's name may have any number of segments.
	if inside[0] != "modules" && inside[0] != "worktrees" {
		inside = inside[:1]
	}
	for _, segment := range inside {
		switch segment {
		case "hooks", "config", "config.worktree", "commondir":
			return ".git/" + segment
		case "refs", "logs", "objects":
			return ""
		}
	}
	return ""
}
