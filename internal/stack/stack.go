// Package stack spares a short-lived path the repeated growth of its stack. Go doubles a
// stack by moving it, and for that pages in the tables of every function that is on it.
package stack

// The package imports nothing, so this comes before the other packages set themselves up.
func init() { Grow() }

// Grow gives the calling goroutine 32 KiB, in one move. Call it while there are few frames.
func Grow() { reserve(-1) }

// reserve has a large frame, and touches none of its pages for a negative i.
//
//go:noinline
func reserve(i int) byte {
	if i < 0 {
		return 0
	}
	var frame [24 << 10]byte
	return frame[i]
}
