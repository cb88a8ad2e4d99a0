package spec

// version is set by the Makefile from git's description of the commit.
var version = "devel"

// Version names this build of Realm.
func Version() string { return version }
