// Package narrow starts a client on one processor. Most only wait and
// copy. With more processors, Go wakes a thread for each goroutine that becomes
// ready, which takes longer than its work. The package imports next to nothing, so
// that it is set up before the others have filled a second processor's caches.
package narrow

import (
	"runtime"

	// It grows the main goroutine's stack.
	_ "realm/internal/stack"
)

func init() { runtime.GOMAXPROCS(1) }

// Widen is for a command that may have work for more.
func Widen() { runtime.SetDefaultGOMAXPROCS() }
