package sandbox

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"realm/internal/inotify"
	"realm/spec"
)

// standIns are the files of the container's root that cover .env files.
type standIns struct {
	mu sync.Mutex
	// shown is each cover's text, by the path that it covers.
	shown map[string]string
	// watch hears of each read of watched. It is nil if the user has no inotify instance left.
	watch   *inotify.Instance
	watched map[int32]string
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
			si.shown, si.watched = map[string]string{}, map[int32]string{}
			// Past the user's limit of watches, only a notice is lost.
			si.watch, _ = inotify.New()
		}
		si.shown[path] = files[coverOf(path)]
		if si.watch == nil {
			continue
		}
		if id, err := si.watch.Add(fmt.Sprintf("/proc/%d/root%s", pid, coverOf(path)), unix.IN_ACCESS); err == nil {
			si.watched[id] = path
		}
	}
}

// read returns the covered paths that some command has read since the last call.
func (si *standIns) read() (paths []string) {
	si.mu.Lock()
	defer si.mu.Unlock()
	if si.watch != nil {
		si.watch.Drain(func(e inotify.Event) {
			if path := si.watched[e.Watch]; path != "" && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		})
	}
	return paths
}

func (si *standIns) close() {
	si.mu.Lock()
	defer si.mu.Unlock()
	if si.watch != nil {
		si.watch.Close()
	}
	si.watch, si.watched = nil, nil
}
