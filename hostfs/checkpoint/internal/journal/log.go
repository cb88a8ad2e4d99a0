package journal

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A step's log lets the next shim take it up if this one is killed. It is not
// synced, since a command waits for each write. These are its kinds of frame.
const (
	frameInfo, frameSealed, frameOpen, frameDropped = 'i', 's', 'o', 'd'
	// frameBytes holds the length and the checksum.
	frameBytes = 8
	// maxUnwritten of the frames that can wait are gathered for one write.
	maxUnwritten = 32 << 10
)

func (s *Step) frame(kind byte, fill func([]byte) []byte) {
	start := len(s.unwritten)
	s.unwritten = fill(append(s.unwritten, 0, 0, 0, 0, 0, 0, 0, 0, kind))
	body := s.unwritten[start+frameBytes:]
	binary.LittleEndian.PutUint32(s.unwritten[start:], uint32(len(body)))
	binary.LittleEndian.PutUint32(s.unwritten[start+4:], crc32.ChecksumIEEE(body))
}

func (s *Step) logInfo() {
	// It holds only numbers and strings.
	text, _ := json.Marshal(s.info)
	s.frame(frameInfo, func(b []byte) []byte { return append(b, text...) })
}

// logEntry takes the place of the earlier frames of e.
func (s *Step) logEntry(e *entry) {
	kind := byte(frameSealed)
	if e.open {
		kind = frameOpen
	}
	s.frame(kind, func(b []byte) []byte { return e.encode(binary.AppendVarint(b, int64(e.index))) })
}

func (s *Step) logDrop(e *entry) {
	s.frame(frameDropped, func(b []byte) []byte { return binary.AppendVarint(b, int64(e.index)) })
}

// flush tries again next time if it fails. The step is whole in memory meanwhile.
func (s *Step) flush() {
	if len(s.unwritten) == 0 || len(s.entries) == 0 && s.info.Mark == "" || s.j.Step() != nil {
		return
	}
	if s.log == nil {
		if s.makeFolder() != nil {
			return
		}
		fd, err := unix.Open(s.j.path(s.Key+"/log"), unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return
		}
		s.log = os.NewFile(uintptr(fd), "log")
	}
	n, _ := s.log.WriteAt(s.unwritten, s.logged)
	s.j.charge(s.Key, int64(n), false)
	s.logged, s.unwritten = s.logged+int64(n), append(s.unwritten[:0], s.unwritten[n:]...)
}

// recover reads the logs of the steps that the store lacks, oldest first.
func (j *Journal) recover() error {
	folders, err := os.ReadDir(j.Dir)
	for _, folder := range folders {
		key := folder.Name()
		if usage, committed := j.Committed[key]; committed && usage != (Usage{}) {
			j.charge(key, usage.Bytes, false)
			if _, err := os.Lstat(j.path(key + "/" + cacheFolder)); err == nil {
				j.charge(key, usage.CacheBytes, true)
			}
		} else if committed || !j.replay(key) {
			_ = os.RemoveAll(j.path(key))
		}
	}
	// Only now is the highest number known.
	for _, s := range append([]*Step(nil), j.steps...) {
		if s.running() {
			// Nobody saw it end, so what its files hold now may be the user's.
			s.info.Ended, s.info.Uncertain = time.Now().UnixNano(), s.info.Undoes == ""
		}
		for _, e := range s.unsealed {
			j.seal(e, true)
		}
		s.logInfo()
		s.advance()
	}
	return err
}

func (j *Journal) replay(key string) bool {
	data, _ := os.ReadFile(j.path(key + "/log"))
	s := &Step{Key: key, j: j, classify: j.Roots.Classifier()}
	for len(data) > frameBytes {
		size := int(binary.LittleEndian.Uint32(data))
		if size == 0 || size > len(data)-frameBytes || crc32.ChecksumIEEE(data[frameBytes:][:size]) != binary.LittleEndian.Uint32(data[4:]) {
			break
		}
		s.apply(data[frameBytes], &decoder{rest: data[frameBytes+1:][:size-1]})
		data, s.logged = data[frameBytes+size:], s.logged+int64(frameBytes+size)
	}
	if s.info.First == 0 {
		return false
	}
	for _, e := range s.entries {
		if e == nil {
			continue
		}
		if s.count, s.info.Last = s.count+1, max(s.info.Last, e.Order); e.open {
			s.unsealed = append(s.unsealed, e)
		}
	}
	j.measure(key)
	j.steps, j.LastID, j.order = append(j.steps, s), max(j.LastID, s.info.ID), max(j.order, s.info.Last)
	return true
}

func (s *Step) apply(kind byte, d *decoder) {
	if kind == frameInfo {
		s.info = Info{}
		_ = json.Unmarshal(d.rest, &s.info)
		return
	}
	index := int(d.number())
	for len(s.entries) <= index {
		s.entries = append(s.entries, nil)
	}
	if s.entries[index] = nil; kind != frameDropped {
		s.entries[index] = &entry{Change: d.change(), step: s, index: index, open: kind == frameOpen}
	}
}

func (j *Journal) path(name string) string { return filepath.Join(j.Dir, name) }
