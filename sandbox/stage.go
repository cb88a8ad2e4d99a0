package sandbox

import (
	"os"

	"realm/sandbox/boot"
	"realm/sandbox/internal/graft"
	"realm/sandbox/internal/keeper"
	"realm/sandbox/internal/mounter"
	"realm/spec/profile"
)

// Stage returns the part that realm-shim was started again to play, or nil if
// name is none of them. main must run it and then exit.
func Stage(name string) func() error {
	switch name {
	case profile.Keep:
		return func() error { return keeper.Run(os.Args[2:]) }
	case "graft":
		return func() error { return graft.Run(os.Stdin) }
	case "mask":
		return func() error { return mounter.Serve(os.Stdin) }
	}
	return boot.Stage(name)
}
