package setup

import (
	"runtime"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// thisMachine returns 0 bytes if the kernel does not tell.
func thisMachine() (memoryBytes int64, cpus int) {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	return int64(info.Totalram) * int64(info.Unit), runtime.NumCPU()
}

// limitsFor has room for an agent and a parallel build, and leaves a quarter of
// the memory to the user. The process limit counts threads, of which each
// compiler or test worker has some for every CPU.
func limitsFor(memoryBytes int64, cpus int) spec.Limits {
	const step = 256 << 20
	least := spec.DefaultPolicy().Limits
	return spec.Limits{
		Pids:        max(4096, 512*int64(cpus)),
		MemoryBytes: max(least.MemoryBytes, memoryBytes/4*3/step*step),
		CPUs:        max(least.CPUs, float64(cpus)),
	}
}
