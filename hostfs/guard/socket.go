package guard

import (
	"bytes"
	"os"
	"path/filepath"

	"realm/spec"
)

// judgeSocket hides a socket unless it is the workload's. The mask does not
// stay with the path, where a server inside may later bind its own.
func (g *Guard) judgeSocket(path string, f file) {
	if _, own := g.readable[f.id]; own {
		return
	}
	if _, known := g.secrets[f.id]; !known && !g.starting && g.container != nil && g.writable(path) {
		// The host's list decides first, since a command can put any name in its own.
		host, err := os.ReadFile("/proc/net/unix")
		if err == nil && !listsSocket(host, path) && (g.calls > 0 || listsSocket(g.container.Sockets(), path)) {
			g.readable[f.id] = f.stamp
			return
		}
	}
	g.noteSecret(f, ruleSocket)
	g.mask(spec.MaskHide, path)
}

// listsSocket goes by the last segment, since the kernel lists a name as it
// was given to bind, which may be relative.
func listsSocket(list []byte, path string) bool {
	name := filepath.Base(path) + "\n"
	return bytes.Contains(list, []byte("/"+name)) || bytes.Contains(list, []byte(" "+name))
}
