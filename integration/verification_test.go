package integration

import (
	"slices"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

// strace stands in for whatever would leave a container short of the profile: it
// skips one kind of call, and reports success. Root's start uses ptrace itself.
func TestSessionDestroysWhatFailsVerification(t *testing.T) {
	for call, fault := range map[string]string{
		"seccomp":       "a seccomp filter is missing",
		"capset":        "CapEff is not empty",
		"mount_setattr": "is writable",
		// The control, which no start calls.
		"acct": "",
	} {
		t.Run(call, func(t *testing.T) {
			r := rig.New(t, rig.Ordinary())
			// strace lasts as long as the shim, and would hold a pipe open.
			result := r.Host(`strace --daemonize --follow-forks -qq --output=/dev/null --trace="$1" --inject="$1:retval=0" \
				"$2" exec -- touch ran >"$3" 2>&1 </dev/null; status=$?; cat "$3" >&2; exit $status`, call, rig.Bin+"/realmctl", r.Base+"/said")
			if fault == "" {
				result.OK()
			} else {
				result.Refused(spec.SandboxStartFailed).Says("does not have the profile", fault)
			}
			shim := r.Status().ShimPid
			left := slices.DeleteFunc(r.Processes(), func(pid int) bool { return pid == shim })
			if want := fault == ""; r.Exists("ran") != want || (len(left) > 0) != want {
				t.Errorf("the command ran: %v; the container's processes: %v", r.Exists("ran"), left)
			}
			r.Ctl("down").OK()
			r.AwaitNothingLeft()
		})
	}
}
