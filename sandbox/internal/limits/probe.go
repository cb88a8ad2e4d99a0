package limits

import (
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// noCgroup is the plan for a host that refuses one, as an outer container does.
// The sandbox still starts, and its status says which limits are not enforced.
func noCgroup(cause error) Plan {
	return Plan{Why: "the host allows no cgroup here: " + cause.Error()}
}

// probeFiles fits to the host a plan whose cgroup libcontainer makes by itself.
func probeFiles(plan Plan) Plan {
	m, err := manager.New(&cgroups.Cgroup{Path: plan.Path, Resources: &cgroups.Resources{}})
	if err != nil {
		return noCgroup(err)
	}
	paths := m.GetPaths()
	for _, path := range slices.Sorted(maps.Values(paths)) {
		if err := mayCreateIn(filepath.Dir(path)); err != nil {
			return noCgroup(err)
		}
	}
	if !cgroups.IsCgroup2UnifiedMode() {
		// Version 1 refuses a quota above that of a cgroup further up.
		plan.Limits.CPUs = min(plan.Limits.CPUs, cpuCeiling(paths["cpu"]))
	} else if err := handsDown(cgroupRoot, paths[""]); err != nil {
		return noCgroup(err)
	}
	return plan
}

func mayCreateIn(dir string) error {
	if err := unix.Faccessat(unix.AT_FDCWD, dir, unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}

// cpuCeiling returns the lowest quota, in CPUs, of the version 1 cgroups above path.
func cpuCeiling(path string) float64 {
	ceiling := math.Inf(1)
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		var quota, period float64
		if _, err := fmt.Sscan(readWords(dir, "cpu.cfs_quota_us")+" "+readWords(dir, "cpu.cfs_period_us"), &quota, &period); err != nil {
			return ceiling
		}
		if quota > 0 {
			// Rounded down, so that it is still no higher with another period.
			ceiling = min(ceiling, math.Floor(quota/period*1e4)/1e4)
		}
	}
}

// handsDown checks that the version 2 cgroups from root to above path can give
// it controllers. One that holds processes cannot, as the top of an outer
// container's often does. The host's own root is exempt, and has no type.
func handsDown(root, path string) error {
	for dir := filepath.Dir(path); strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
		switch kind := readWords(dir, "cgroup.type"); {
		case kind == "":
		case kind != "domain":
			return fmt.Errorf("%s is of type %s", dir, kind)
		case readWords(dir, "cgroup.procs") != "":
			return fmt.Errorf("%s holds processes, so it cannot hand controllers down", dir)
		}
	}
	return nil
}

func readWords(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text))
}

// probeSystemd checks a plan whose cgroup systemd makes below parent, when
// asked at one of the D-Bus addresses.
func probeSystemd(plan Plan, parent, addresses string) Plan {
	if err := mayCreateIn(filepath.Join(cgroupRoot, parent)); err != nil {
		return noCgroup(err)
	}
	if err := busAnswers(addresses); err != nil {
		return noCgroup(fmt.Errorf("systemd cannot be reached: %w", err))
	}
	return plan
}

// busAnswers connects to a bus's socket. An address of another kind is left
// for the D-Bus library to try.
func busAnswers(addresses string) (err error) {
	for address := range strings.SplitSeq(addresses, ";") {
		first, _, _ := strings.Cut(address, ",")
		escaped, isPath := strings.CutPrefix(first, "unix:path=")
		path, unescapeErr := url.PathUnescape(escaped)
		if !isPath || unescapeErr != nil {
			return nil //nolint:nilerr // See above.
		}
		var conn net.Conn
		if conn, err = net.Dial("unix", path); err == nil {
			return conn.Close()
		}
	}
	return err
}
