package integration

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
)

// BenchmarkMaskWindow measures for how long a credential that the host saves can
// be read by a process that is already running inside. It watches the
// container's view of the file from outside, so that both ends share a clock.
func BenchmarkMaskWindow(b *testing.B) {
	b.Setenv("TMPDIR", "/var/tmp")
	r := rig.New(b, rig.Ordinary())
	r.Host("git init -q && mkdir new burst").OK()
	r.Write(".env", guardSecret)
	r.Inside("true").OK()
	shim := r.Status().ShimPid
	awaitMounter(r, shim)
	inside := fmt.Sprintf("/proc/%d/root", rig.FirstChild(shim))

	// save returns the path that it has just given a secret.
	measure := func(name string, save func(round int) string) {
		const rounds = 31
		var windows []time.Duration
		for round := range rounds {
			time.Sleep(200 * time.Millisecond)
			path := inside + save(round)
			saved := time.Now()
			for {
				info, err := os.Stat(path)
				if rig.Must(b, err); info.Mode().Perm() == 0 {
					break
				} else if time.Since(saved) > 10*time.Second {
					b.Fatalf("%s was never masked", path)
				}
				// time.Sleep would take a millisecond.
				_ = unix.Nanosleep(&unix.Timespec{Nsec: 50_000}, nil)
			}
			windows = append(windows, time.Since(saved))
		}
		slices.Sort(windows)
		fmt.Printf("   %-44s median %6.2f ms, worst %6.2f ms of %d\n", name, windows[rounds/2].Seconds()*1000, windows[rounds-1].Seconds()*1000, rounds)
	}
	replace := func(int) string {
		rig.Must(b, os.Rename(r.Write("saving", guardSecret), r.Path(".env")))
		return r.Path(".env")
	}
	fmt.Println("\n== from the host's save of a credential to its mask")
	measure("a new file", func(round int) string { return r.Write(fmt.Sprint("new/.env.", round), guardSecret) })
	measure("replaced by a rename", replace)
	r.Start(r.Command("timeout", "30", "sh", "-c", `cd burst; while [ -d ../new ]; do seq 500 | xargs touch; seq 500 | xargs rm; done`))
	measure("the same, during a burst of other changes", replace)
	rig.Must(b, os.RemoveAll(r.Path("new")))
}
