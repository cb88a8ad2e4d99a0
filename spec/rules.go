package spec

import (
	"slices"
	"strings"
	"unsafe"
)

// HeadBytes is how much of a file a content rule reads.
const HeadBytes = 1 << 20

// Rules judges paths by name and content. Paths are clean, free of links and
// relative to the workspace or mount. What depends on a repository's own files,
// such as core.hooksPath, is not known here.
//
// Every write asks these questions, so none allocates for an ordinary name.
type Rules struct {
	credentialAllow, credentialDeny, protectAllow, protect globs
}

// Verdict is the zero value where no rule applies.
type Verdict struct {
	// Denied says that the path is a credential, or is protected.
	Denied bool
	// Rule is the deciding pattern as it was written, and Key the policy key
	// that lists it, or empty for a built-in one.
	Rule, Key string
}

// NewRules returns the built-in rules as a policy adjusts them. It does not
// know where the workspace is; see NewRulesAt.
func NewRules(p *Policy) *Rules { return NewRulesAt(p, "", "") }

// NewRulesAt is NewRules for the tree at root, in which a glob may also be an
// absolute path or start with ~ for home. It reads the links that lead to root.
func NewRulesAt(p *Policy, root, home string) *Rules {
	at := newPlace(root, home)
	return &Rules{at.compile(p.CredentialAllow), at.compile(p.CredentialDeny), at.compile(p.ProtectAllow), at.compile(p.Protect)}
}

// Credential judges whether rel may be neither read nor written. head returns
// the start of a regular file; it is called only for a name that needs it.
func (r *Rules) Credential(rel string, isDir bool, head func() []byte) Verdict {
	v := Verdict{Denied: true, Rule: r.credentialDeny.match(rel, isDir), Key: "credentialDeny"}
	if v.Rule == "" {
		v.Rule, v.Key = credentialRule(rel, isDir, head), ""
	}
	return v.unless(r.credentialAllow, "credentialAllow", rel, isDir)
}

// Protected judges whether rel may be read but not written.
func (r *Rules) Protected(rel string, isDir bool) Verdict {
	v := Verdict{Denied: true, Rule: r.protect.match(rel, isDir), Key: "protect"}
	if v.Rule == "" {
		v.Rule, v.Key = protectedRule(rel, isDir), ""
	}
	return v.unless(r.protectAllow, "protectAllow", rel, isDir)
}

// unless lets the allow list lift any rule, so that it can make an exception
// within a folder that the deny list names.
func (v Verdict) unless(allow globs, key, rel string, isDir bool) Verdict {
	if v.Rule == "" {
		return Verdict{}
	}
	if lifted := allow.match(rel, isDir); lifted != "" {
		return Verdict{Rule: lifted, Key: key}
	}
	return v
}

// LeadsTo reports whether a protected path is named through rel, as
// .config/mise.toml is through .config. Such a path is not itself protected,
// but a link or a folder put in its place decides what the host finds below it.
func (r *Rules) LeadsTo(rel string) bool {
	return (hostRun()[stem(rel)].leadThrough(rel) || r.protect.leadThrough(rel)) && r.protectAllow.match(rel, true) == ""
}

// Notable reports whether a rule may apply to the name in the folder dir,
// whatever its content, or the name leads to a protected path. It is quick
// enough to ask of every file in a tree.
func (r *Rules) Notable(dir, name string, isDir bool) bool {
	rel := name
	if dir != "." {
		if len(r.credentialDeny)+len(r.protect) == 0 && dir[0] != '.' && plainName(name) && !strings.Contains(dir, "/.") && hostRun()[stem(dir)] == nil {
			return false
		}
		// The buffer stays on the stack, where a joined string would not.
		joined := append(append(append(make([]byte, 0, 512), dir...), '/'), name...)
		rel = unsafe.String(&joined[0], len(joined)) //nolint:gosec // Nothing writes joined from here on.
	}
	byContent := false
	head := func() []byte { byContent = true; return nil }
	return r.Credential(rel, isDir, head).Denied || byContent || r.Protected(rel, isDir).Denied || r.LeadsTo(rel)
}

// Unprotected returns the protectAllow pattern that matches rel, if one does.
func (r *Rules) Unprotected(rel string, isDir bool) string { return r.protectAllow.match(rel, isDir) }

// HasProtectAllow reports whether the policy lifts any protection.
func (r *Rules) HasProtectAllow() bool { return len(r.protectAllow) > 0 }

// UnprotectsWithin reports whether a protectAllow pattern names a path below
// the folder rel, or an inert folder lies there.
func (r *Rules) UnprotectsWithin(rel string) bool {
	return r.protectAllow.leadThrough(rel) || slices.ContainsFunc(inertFolders, func(dir string) bool {
		return isBelow(dir, rel) && r.protect.match(dir, true) == ""
	})
}

// Dependency returns the name of the folder of installed dependencies that rel
// is or lies in, if there is one.
func Dependency(rel string) string {
	for _, name := range []string{"node_modules", "site-packages"} {
		if passesThrough(rel, name) || endsWith(rel, name) {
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

// isBelow reports whether rel lies in the folder dir, at any depth.
func isBelow(rel, dir string) bool {
	return len(rel) > len(dir) && rel[len(dir)] == '/' && rel[:len(dir)] == dir
}
