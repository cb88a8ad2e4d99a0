package sandbox

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// standIns are the files of the container's root that cover .env files.
type standIns struct {
	mu sync.Mutex
	// shown is each cover's text, by the path that it covers.
	shown map[string]string
	// watch is an inotify descriptor, which hears of each read of watched.
	watch   int
	watched map[int]string
}

func coverOf(path string) string {
	sum := sha256.Sum256([]byte(path))
	return fmt.Sprintf("%s/stand-in.%x", spec.OwnDir, sum[:12])
}

// prepare adds the covers whose text is new to files, and returns their paths.
// In each mask it puts the cover's name, which is all that the mounter needs.
func (si *standIns) prepare(masks []spec.Mask, files map[string]string) (fresh []string) {
	si.mu.Lock()
	defer si.mu.Unlock()
	for i, m := range masks {
		if m.Kind != spec.MaskStandIn {
			continue
		}
		if masks[i].Content = coverOf(m.Path); si.shown[m.Path] != m.Content || slices.Contains(fresh, m.Path) {
			files[coverOf(m.Path)], fresh = m.Content, append(fresh, m.Path)
		}
	}
	return fresh
}

// applied notes covers that are now in place in the container of pid.
func (si *standIns) applied(pid int, fresh []string, files map[string]string) {
	si.mu.Lock()
	defer si.mu.Unlock()
	for _, path := range fresh {
		if si.shown == nil {
			si.shown, si.watched = map[string]string{}, map[int]string{}
			// Past the user's limit of watches, only a notice is lost.
			si.watch, _ = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		}
		si.shown[path] = files[coverOf(path)]
		if id, err := unix.InotifyAddWatch(si.watch, fmt.Sprintf("/proc/%d/root%s", pid, coverOf(path)), unix.IN_ACCESS); err == nil {
			si.watched[id] = path
		}
	}
}

// read returns the covered paths that some command has read since the last call.
func (si *standIns) read() (paths []string) {
	si.mu.Lock()
	defer si.mu.Unlock()
	for len(si.watched) > 0 {
		var events [4096]byte
		n, _ := unix.Read(si.watch, events[:])
		if n <= 0 {
			break
		}
		// The events of a watch on a file have no name, and so are of one size.
		for event := range slices.Chunk(events[:n], unix.SizeofInotifyEvent) {
			if path := si.watched[int(int32(binary.NativeEndian.Uint32(event)))]; path != "" && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func (si *standIns) close() {
	si.mu.Lock()
	defer si.mu.Unlock()
	if si.watch > 0 {
		unix.Close(si.watch)
	}
	si.watch, si.watched = -1, nil
}
