package journal

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"realm/hostfs"
)

// leaseRefused asks the kernel whether any process has p open for writing or
// mapped so, which is when it refuses a read lease. It grants leases only to a
// file's owner, and on NFS it refuses them for other reasons too.
func leaseRefused(p *hostfs.Place) (refused, known bool) {
	f, err := p.Open()
	if err != nil {
		return false, false
	}
	defer f.Close()
	if _, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		return false, true
	}
	var fs unix.Statfs_t
	known = errors.Is(err, unix.EAGAIN) && unix.Fstatfs(int(f.Fd()), &fs) == nil && fs.Type != unix.NFS_SUPER_MAGIC
	return known, known
}

func isHeld(p *hostfs.Place) bool {
	refused, _ := leaseRefused(p)
	return refused
}

// Writers returns a test for files that a process has open for writing. Where
// a lease cannot tell, it goes by one look through /proc.
func (r Roots) Writers() func(path string) bool {
	held := sync.OnceValue(func() map[[2]uint64]bool {
		files := map[[2]uint64]bool{}
		links, _ := filepath.Glob("/proc/[0-9]*/fd/*")
		for _, link := range links {
			// The link's own mode says how the file was opened.
			var st unix.Stat_t
			if info, err := os.Lstat(link); err == nil && info.Mode()&0o200 != 0 && unix.Stat(link, &st) == nil {
				files[[2]uint64{st.Dev, st.Ino}] = true
			}
		}
		return files
	})
	return func(path string) bool {
		p, err := r.At(path)
		if err != nil {
			return false
		}
		defer p.Close()
		if !p.Is(unix.S_IFREG) {
			return false
		}
		refused, known := leaseRefused(p)
		return refused || !known && held()[[2]uint64{p.Stat.Dev, p.Stat.Ino}]
	}
}
