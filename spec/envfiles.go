package spec

import "path"

// EnvFiles says what commands get of a .env file.
type EnvFiles string

// The settings. The zero value counts as EnvDeny.
const (
	// EnvDeny hides it, as any credential.
	EnvDeny EnvFiles = "deny"
	// EnvStandIn shows the same names, with stand-ins for what may be secret.
	EnvStandIn EnvFiles = "standIn"
)

func (e EnvFiles) check() error {
	if e != EnvDeny && e != EnvStandIn {
		return invalid("envFiles", `must be "deny" or "standIn"`)
	}
	return nil
}

func checkNameGlob(key, glob string) error {
	if _, err := path.Match(glob, ""); glob == "" || err != nil {
		return invalid(key, "must be a variable's name or a glob such as VITE_*")
	}
	return nil
}
