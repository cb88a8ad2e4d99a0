package shim

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"realm/hostfs/watch"
	"realm/spec"
)

// CheckWatches writes the doctor's check of whether the workspace fits Realm's
// share of the user's inotify watches. It needs no session, and takes no watch.
func CheckWatches(policyPath, workspace string, out io.Writer) error {
	file, err := spec.LoadPolicy(policyPath)
	if err != nil {
		return err
	}
	root, err := os.Open(workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	gated := file.For(workspace).WriteGate != spec.GateOff
	var folders atomic.Int64
	began := time.Now()
	watch.Walker{
		Skip:  func(path string) bool { return gated && spec.Dependency(path) != "" },
		Visit: func(*watch.Folder) { folders.Add(1) },
	}.Walk(int(root.Fd()), ".")
	return json.NewEncoder(out).Encode(judgeWatches(int(folders.Load()), time.Since(began), watch.FairShare(), watch.Claimed()))
}

// judgeWatches takes the time that it took to list all the folders.
func judgeWatches(folders int, listing time.Duration, share, claimed int) spec.Check {
	const step = 1 << 16
	check := spec.Check{
		Name: "watches", Status: spec.CheckWarn,
		Detail: fmt.Sprintf("the workspace has %d folders to watch; live sessions hold %d of the %d watches that Realm may take", folders, claimed, share),
		Fix: fmt.Sprintf("as root: sysctl -w fs.inotify.max_user_watches=%d, kept in a file in /etc/sysctl.d; then run `realmctl down`",
			(4*max(share, folders)/step+1)*step),
	}
	switch room := watch.Room(share); {
	case folders > room:
		cost := listing * time.Duration(folders-room) / time.Duration(folders)
		check.Detail += fmt.Sprintf("; at least %d folders are listed again before each command instead, which takes about %v", folders-room, cost.Round(100*time.Microsecond))
	// The budget is claimed in blocks, so the last few watches may stay free.
	case claimed >= room-room/100:
		check.Detail += fmt.Sprintf("; folders that get none are listed again before each command, which takes up to %v here", listing.Round(100*time.Microsecond))
		check.Fix = "end other sessions, which `realmctl ps` lists; or " + check.Fix
	default:
		check.Status, check.Fix = spec.CheckOK, ""
	}
	return check
}
