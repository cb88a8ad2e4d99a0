package journal

import (
	"bytes"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/gitdir"
)

const (
	tickInterval = 100 * time.Millisecond
	// sealBatch entries are looked at in one hold of the lock.
	sealBatch = 64
	// pause is the quiet time that ends a step which no exit would end, such as that of a
	// shell's own writes.
	pause = time.Second
	// maxIndexBytes holds a git index of about a million files.
	maxIndexBytes = 128 << 20
)

// seal notes what an open entry's path holds now as its New. Unless forced, it
// leaves alone a file that is still open for writing: that belongs to the step
// that opened it.
func (j *Journal) seal(e *entry, force bool) {
	if !e.open || e.busy > 0 && !force {
		return
	}
	s := e.step
	p, err := j.Roots.At(e.Path)
	if err != nil {
		e.Flags |= Mixed
		j.sealAs(e, Version{Kind: e.New.Kind, Lost: Unreadable})
		return
	}
	defer p.Close()
	v := VersionOf(p)
	if v.Kind == File && !force && !j.closes.closed(e) && isHeld(p) {
		e.wasHeld = true
		return
	}
	// Every change of the step's own passes through the journal. So a file that changed
	// after the step ended, or is not the kind or inode that the step made, was changed by
	// the host or another step.
	late := v.Kind == File && !s.running() && !e.wasHeld && s.source != nil && p.Stat.Ctim.Nano() > s.info.Ended
	if late || e.New.Kind != Absent && e.New.Kind != v.Kind || e.inode != 0 && v.Kind == File && e.inode != v.Inode {
		e.Flags |= Mixed
	}
	if e.Old.Kind == Absent && s.classify.Cache(e.Path) {
		e.Flags |= InCache
	}
	if v.Kind == File && s.unchanged(e, &v, p) {
		e.drop()
		return
	}
	if v.Kind == File && e.followed {
		s.copyNew(e, &v, p)
	}
	// Asked after the copy, so that another process's write during the copy is noticed too.
	if j.closes.strayed(e) {
		e.Flags |= Mixed
	}
	j.sealAs(e, v)
}

// sealAs sets e.New, and drops an entry that ends where it began.
func (j *Journal) sealAs(e *entry, v Version) {
	s := e.step
	if s == nil {
		return
	}
	if j.closes.remove(e); v.Kept != e.New.Kept {
		s.discard(&e.New)
	}
	e.open, e.New, e.inode, e.wasHeld = false, v, 0, false
	if e.Old.Kind == v.Kind && e.Old.Mode == v.Mode && (v.Kind != File && e.Old.Text == v.Text || e.Has(ModeOnly)) {
		e.drop()
		return
	}
	s.logEntry(e)
}

// copyNew keeps a small file as the step left it. Without that, an undo could
// not tell the step's lines from those that the user writes afterwards.
func (s *Step) copyNew(e *entry, v *Version, p *hostfs.Place) {
	size := roomOf(p.Stat)
	if size > quickBytes || e.Has(InCache) || v.Text != "" || !s.j.fits(size) || s.j.secret(e.Path, p) {
		return
	}
	if name, err := s.newName(false); err == nil {
		s.j.charge(s.Key, s.j.copy(v, p, name), false)
		v.Lost = Absent
	}
}

// unchanged reports whether the file at p is as it was before e, which is so
// for a git index that was only refreshed. It gives both indexes their gist.
func (s *Step) unchanged(e *entry, v *Version, p *hostfs.Place) bool {
	dir, part := s.classify.Git(e.Path)
	comparable := e.Old.Kind == File && e.Old.Mode == v.Mode
	if part != GitIndex && (!comparable || e.Old.Size != v.Size) {
		return false
	}
	if part != GitIndex && (e.Old.Kept == "" || v.Size > quickBytes) {
		return e.Old.Stamp == v.Stamp && e.oldCtime == p.Stat.Ctim.Nano()
	}
	now := readAll(p.Open())
	var old []byte
	if e.Old.Kept != "" {
		old = readAll(s.j.OpenKept(e.Old))
	}
	if part == GitIndex {
		if own := (Folder{s.j.Roots, dir}); e.Old.Kind == File {
			e.Old.Text, v.Text = Gist(old, own), Gist(now, own)
		} else {
			v.Text = Gist(now, own)
		}
	}
	return comparable && old != nil && now != nil && (bytes.Equal(old, now) || v.Text != "" && v.Text == e.Old.Text)
}

func readAll(f *os.File, err error) []byte {
	if err != nil {
		return nil
	}
	defer f.Close()
	var all bytes.Buffer
	if info, err := f.Stat(); err == nil {
		all.Grow(int(min(info.Size(), maxIndexBytes)) + bytes.MinRead)
	}
	if _, err := all.ReadFrom(io.LimitReader(f, maxIndexBytes)); err != nil {
		return nil
	}
	return all.Bytes()
}

// Gist returns what a git index stages, without the stat data that git status
// refreshes. It is empty for one that has to be compared byte by byte.
func Gist(index []byte, own gitdir.Folder) string {
	sum, err := gitdir.Gist(index, own)
	if err != nil {
		return ""
	}
	return string(sum[:])
}

// sealSome looks at up to n of the entries that have waited longest.
func (s *Step) sealSome(n int) {
	for n > 0 && len(s.unsealed) > 0 {
		e := s.unsealed[0]
		if s.unsealed = s.unsealed[1:]; !e.open {
			continue
		}
		if s.j.seal(e, false); e.open {
			s.unsealed = append(s.unsealed, e)
		}
		n = min(n-1, len(s.unsealed))
	}
}

func (j *Journal) keepTicking() {
	if j.ticking || j.closing() {
		return
	}
	j.ticking = true
	j.workers.Go(func() {
		for {
			select {
			case <-j.quit:
				return
			case <-time.After(tickInterval):
			}
			j.tick(false)
			j.mu.Lock()
			j.ticking = slices.ContainsFunc(j.steps, func(s *Step) bool { return !s.complete })
			more := j.ticking
			j.mu.Unlock()
			if !more {
				return
			}
		}
	})
}

func (j *Journal) closing() bool {
	select {
	case <-j.quit:
		return true
	default:
		return false
	}
}

// tick seals what has been closed, and ends the steps whose commands have.
// Unless thorough, it does little while commands are busy writing.
func (j *Journal) tick(thorough bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range slices.Clone(j.steps) {
		if s.running() && (s.pauses && since(max(s.info.First, s.info.Last)) > pause || s.leader.pid != 0 && !s.leader.alive()) {
			s.end()
		}
		for left := len(s.unsealed); left > 0; left -= sealBatch {
			s.sealSome(min(left, sealBatch))
			j.mu.Unlock()
			// Let a waiting command have the lock.
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 1}, nil)
			if j.mu.Lock(); !thorough && j.idle() < tickInterval/4 {
				break
			}
		}
		s.advance()
	}
}
