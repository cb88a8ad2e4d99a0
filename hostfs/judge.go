package hostfs

import (
	"golang.org/x/sys/unix"

	"realm/spec"
)

// Object is what a path resolved to.
type Object struct {
	// Path is free of links and relative to the workspace.
	Path string
	// Stat is nil if nothing is there.
	Stat *unix.Stat_t
	// Head returns up to spec.HeadBytes of a regular file, and nil for anything else.
	Head func() []byte
}

// IsDir reports whether the object is a folder.
func (o Object) IsDir() bool { return o.Stat != nil && o.Stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// A Judge applies the path rules. Its refusals are *spec.Error.
type Judge interface {
	MayRead(Object) error
	// MayWrite is also asked about creating, replacing and removing.
	MayWrite(Object) error
}

// RuleJudge judges by name and content alone.
type RuleJudge struct{ Rules *spec.Rules }

// MayRead refuses credentials.
func (j RuleJudge) MayRead(o Object) error {
	if v := j.Rules.Credential(o.Path, o.IsDir(), o.Head); v.Denied && !v.Installed(o.Path) {
		return CredentialDenied(o.Path, v.Rule)
	}
	return nil
}

// MayWrite refuses credentials and protected paths.
func (j RuleJudge) MayWrite(o Object) error {
	if err := j.MayRead(o); err != nil {
		return err
	}
	if v := j.Rules.Protected(o.Path, o.IsDir()); v.Denied {
		return spec.Errorf(spec.ProtectedPathDenied, "%q is protected, because the host runs or obeys it (rule: %s)", o.Path, v.Rule)
	}
	return nil
}

// CredentialDenied is a judge's refusal of a credential.
func CredentialDenied(path, rule string) error {
	return spec.Errorf(spec.CredentialPathDenied, "%q is a credential (rule: %s)", path, rule)
}

// Pin returns the workspace's descriptor, for what watches the whole of it. It
// is valid until Close.
func (w *Workspace) Pin() int { return int(w.pin.Fd()) }
