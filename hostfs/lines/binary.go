package lines

import "bytes"

// SniffBytes is how much of a file Binary looks at.
const SniffBytes = 8000

// Binary is git's test for content that has no lines: a NUL near the start.
// Text in any encoding but UTF-16 passes for text.
func Binary(data []byte) bool { return bytes.IndexByte(data[:min(len(data), SniffBytes)], 0) >= 0 }
