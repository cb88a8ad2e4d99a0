package sandbox

import (
	"fmt"
	"os"
)

// Sockets returns the kernel's list of the unix sockets made inside, or
// nothing if the container has ended.
func (s *Sandbox) Sockets() []byte {
	list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/unix", s.pid))
	return list
}
