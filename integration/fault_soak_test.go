package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// mixedCall makes call number i of a cycle of good, failing and refused ones.
func mixedCall(t *testing.T, r *rig.Rig, c *client.Client, i int) {
	calls := []struct {
		tool, params string
		want         spec.Code
	}{
		{"exec", `{"argv":["true"]}`, ""},
		{"write", fmt.Sprintf(`{"path":"dir/f%d","content":"%d"}`, i%7, i), ""},
		{"read", `{"path":"dir/f1"}`, ""},
		{"list", `{"path":"."}`, ""},
		{"read", `{"path":".env"}`, spec.CredentialPathDenied},
		{"exec", `{"script":"cat; exit 1","stdin":"x"}`, ""},
		{"read", `{"path":"../outside"}`, spec.PathEscape},
		{"status", `{}`, ""},
	}
	switch n := i % (len(calls) + 2); n {
	case len(calls):
		process, err := c.Exec(t.Context(), client.Command{ExecParams: tool.ExecParams{Argv: []string{"echo"}}, Stdout: io.Discard})
		rig.Must(t, err)
		_, err = process.Wait()
		rig.Must(t, err)
	case len(calls) + 1:
		other, err := r.Target().Open(t.Context(), client.Attached)
		rig.Must(t, err)
		rig.Must(t, other.Close())
	default:
		if err := c.Call(t.Context(), client.Request{Tool: calls[n].tool, Params: json.RawMessage(calls[n].params)}, nil); spec.CodeOf(err) != calls[n].want {
			t.Fatalf("call %d, %s: %v", i, calls[n].tool, err)
		}
	}
}

type footprint struct{ descriptors, goroutines, memoryKiB int }

// soak returns what a shim and its supervisor hold after some calls.
func soak(t *testing.T, calls int) (f footprint) {
	r := rig.New(t, os.Geteuid())
	r.Write(".env", "A=b")
	c := openClient(t, r, client.Persistent)
	for i := range calls {
		mixedCall(t, r, c, i)
	}
	r.Ctl("status").OK()
	shim := c.Opened().ShimPid
	for _, pid := range []int{shim, rig.FirstChild(shim)} {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		rig.Must(t, err)
		f.descriptors += len(open)
		f.memoryKiB += rig.MemoryKiB(t, pid, "Anonymous")
	}
	// Go answers SIGQUIT by printing every goroutine. Its own have no creator of ours.
	rig.Must(t, syscall.Kill(shim, syscall.SIGQUIT))
	rig.Eventually(t, "the shim has ended", func() bool { return !rig.Alive(shim) })
	log := r.Read(r.State + "/log/" + r.Target().Key() + ".log")
	f.goroutines = strings.Count(log, "\ncreated by ") - strings.Count(log, "\ncreated by runtime.")
	return f
}

func TestSoakLeavesTheShimFlat(t *testing.T) {
	// Memory climbs for the first 15,000 calls and then swings within 4 MiB. The
	// full count starts after that climb; the short one bounds a part of it.
	few, many := rig.Count(500, 20000), rig.Count(2000, 100000)
	early, late := soak(t, few), soak(t, many)
	t.Logf("after %d calls %+v; after %d calls %+v", few, early, many, late)
	// The slack is for the last call's connection, and for where Go's collector is in its cycle.
	if early.goroutines == 0 || late.descriptors > early.descriptors+4 || late.goroutines > early.goroutines+6 || late.memoryKiB > early.memoryKiB+8<<10 {
		t.Error("the shim grew")
	}
}
