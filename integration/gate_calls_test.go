package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// gatedRig starts a session that must have the write gate.
func gatedRig(r *rig.Rig, policy map[string]any) *rig.Rig {
	r.T.Helper()
	if policy == nil {
		policy = map[string]any{}
	}
	policy["writeGate"] = "required"
	r.SetPolicy(policy)
	r.Ctl("up").OK()
	return r
}

// gateSource returns a program from testdata, which the rig's user may be unable to read.
func gateSource(t testing.TB, name string) string {
	t.Helper()
	source, err := os.ReadFile("testdata/gate/" + name)
	rig.Must(t, err)
	return string(source)
}

// The kernel's answers are an ordinary user's, since no command has root's rights over files.
func TestGateAnswersAsTheKernelDoes(t *testing.T) {
	t.Parallel()
	const script = `exec python3 -c "$1" 1 "$2" 150`
	program, seeds := gateSource(t, "calls.py"), fmt.Sprint(rig.Count(40, 1000))
	want := strings.SplitAfter(rig.New(t, rig.Ordinary()).Host(script, program, seeds).OK().Stdout, "\nseed ")
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		got := strings.SplitAfter(gatedRig(r, nil).Inside(script, program, seeds).OK().Stdout, "\nseed ")
		if len(got) != len(want) || fmt.Sprint(len(want)) != seeds {
			t.Fatalf("%d seeds ran inside and %d outside, of %s", len(got), len(want), seeds)
		}
		for i := range want {
			gate, kernel := strings.Split(got[i], "\n"), strings.Split(want[i], "\n")
			for at := range min(len(gate), len(kernel)) {
				if gate[at] != kernel[at] {
					t.Errorf("seed %d, after\n%s\n  gate: %s\nkernel: %s", i+1, strings.Join(kernel[max(0, at-10):at], "\n"), gate[at], kernel[at])
					break
				}
			}
		}
	})
}

// These are too rare in random sequences for the short count to meet.
func TestGateAnswersRareCallsAsTheKernelDoes(t *testing.T) {
	const script = `exec python3 -c "$1"`
	const program = `
import errno, os
def show(call, *args, **options):
    try: call(*args, **options); print("ok")
    except OSError as error: print(errno.errorcode[error.errno])
os.symlink("loop/", "loop")
show(os.open, "loop", os.O_CREAT | os.O_WRONLY)
link = "/proc/self/fd/%d" % os.open("loop", os.O_PATH | os.O_NOFOLLOW)
show(os.truncate, link, 1)
show(os.open, link, os.O_CREAT | os.O_EXCL | os.O_TRUNC)
show(os.open, link, os.O_DIRECTORY | os.O_NOFOLLOW | os.O_TRUNC)
os.mkdir("gone"); gone = os.open("gone", os.O_RDONLY); os.chmod("gone", 0o200); os.rmdir("gone")
show(os.open, "file", os.O_RDWR, dir_fd=gone)
`
	const want = "EISDIR\nEINVAL\nEEXIST\nENOTDIR\nEACCES"
	rig.New(t, rig.Ordinary()).Host(script, program).Prints(want)
	rig.Each(t, func(_ *testing.T, r *rig.Rig) { gatedRig(r, nil).Inside(script, program).Prints(want) })
}
