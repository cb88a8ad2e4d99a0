package limits

import (
	"fmt"
	"strconv"
	"strings"
)

// noLimit is far above any machine's memory, and below what cgroup v1 shows for no limit.
const noLimit = 1 << 60

// outer is what bounds a container that Realm itself runs in, such as a pod's,
// or zero for no bound. The session shares it with the shim and all else in there.
type outer struct{ memoryBytes, cpus float64 }

// readOuter reads the cgroup at the top of the mount, which in a container is
// the container's own. On a host it is the root, which has no limits.
func readOuter(top string, unified bool) outer {
	number := func(text string) float64 {
		if n, _ := strconv.ParseFloat(text, 64); n > 0 && n < noLimit {
			return n
		}
		return 0
	}
	var memory, quota, period string
	if unified {
		memory = readWords(top, "memory.max")
		quota, period, _ = strings.Cut(readWords(top, "cpu.max"), " ")
	} else {
		memory, quota, period = readWords(top, "memory/memory.limit_in_bytes"), readWords(top, "cpu/cpu.cfs_quota_us"), readWords(top, "cpu/cpu.cfs_period_us")
	}
	return outer{memoryBytes: number(memory), cpus: number(quota) / max(number(period), 1)}
}

// memoryDetail ends the reason why the policy's memory limit is not enforced.
func (o outer) memoryDetail() string {
	const each = "; an rlimit caps each process's private memory, "
	if o.memoryBytes == 0 {
		return each + "but nothing caps the total"
	}
	return each + fmt.Sprintf("and the container around Realm caps the total at %d MiB", int64(o.memoryBytes)>>20)
}

// cpuDetail does the same for the CPU limit.
func (o outer) cpuDetail() string {
	if o.cpus == 0 {
		return ""
	}
	return fmt.Sprintf("; the container around Realm has a limit of %.4g", o.cpus)
}
