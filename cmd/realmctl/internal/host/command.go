package host

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"realm/spec"
)

const programName = "realmctl"

// program prefers a link named realmctl to a target of another name, such as
// realmctl-1.0, since the link outlasts an upgrade.
func program(p Paths) string {
	if filepath.Base(p.Realmctl) == programName {
		return p.Realmctl
	}
	for _, name := range []string{os.Args[0], filepath.Join(filepath.Dir(p.Realmctl), programName)} {
		link, err := exec.LookPath(name)
		if err == nil {
			link, err = filepath.Abs(link)
		}
		if err == nil && filepath.Base(link) == programName && spec.Resolve(link) == p.Realmctl {
			return link
		}
	}
	return p.Realmctl
}

// checkOurs refuses an entry whose command is not realmctl, or a name such as realmctl-1.0.
// Otherwise install and uninstall would destroy another program's server of the same name.
func checkOurs(command string) error {
	if !strings.HasPrefix(filepath.Base(command), programName) {
		return fmt.Errorf("it has a server named %q that does not run realmctl", serverName)
	}
	return nil
}

func mcpCommand(p Paths) []string {
	return []string{program(p), "mcp", "--policy", p.Policy, "--state-dir", p.StateDir}
}

// addedArgs returns those of an entry's arguments that mcpCommand does not set.
func addedArgs(args []string) (added []string) {
	for i := 0; i < len(args); i++ {
		switch name, _, joined := strings.Cut(args[i], "="); {
		case name == "--policy" || name == "--state-dir":
			if !joined {
				i++
			}
		case args[i] != "mcp" || i > 0 && args[i-1] == "--workspace":
			added = append(added, args[i])
		}
	}
	return added
}
