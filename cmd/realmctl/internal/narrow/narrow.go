// Package narrow starts a client on one processor. Most only wait and
// copy. With more processors, Go wakes a thread for each goroutine that becomes
// ready, which takes longer than its work. The package imports nothing else, so
// that it is set up before the others have filled a second processor's caches.
package narrow

import "runtime"

func init() {
	runtime.GOMAXPROCS(1)
	growStack(0)
}

// Widen is for a command that may have work for more.
func Widen() { runtime.SetDefaultGOMAXPROCS() }

// growStack gives the main goroutine all the stack that a command needs, while it has
// few frames. Go doubles a stack by moving it, for which it pages in each frame's tables.
//
//go:noinline
func growStack(i int) byte {
	var frame [12 << 10]byte
	return frame[i]
}
