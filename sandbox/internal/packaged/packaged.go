// Package packaged mirrors the files of /etc that are just as their package
// shipped them. Anyone can download those, so they tell nothing of the user or
// the machine, whatever their names.
package packaged

import (
	"bytes"
	"crypto/md5" //nolint:gosec // It is what dpkg records.
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	database = "/var/lib/dpkg/status"
	maxBytes = 1 << 20
	// spareBytes must be free, so that the copy never takes the room of the audit log.
	spareBytes = 64 << 20
)

// Mirror brings the copy in cache up to date with the system at root, and
// returns the folder that stands for /etc. That is empty where there is no dpkg.
// The copy changes in place, since live sessions show it.
func Mirror(root, cache string) (string, error) {
	info, err := os.Stat(root + database)
	if err != nil {
		return "", nil //nolint:nilerr // Another kind of system.
	}
	mirror, stampFile, stamp := cache+"/etc", cache+"/stamp", fmt.Sprint(info.ModTime().UnixNano(), info.Size())
	current := func() bool { text, _ := os.ReadFile(stampFile); return string(text) == stamp }
	if current() {
		return mirror, nil
	}
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", err
	}
	var disk unix.Statfs_t
	if unix.Statfs(cache, &disk) == nil && disk.Bavail*uint64(disk.Bsize) < spareBytes {
		return "", errors.New("the state folder's disk is nearly full")
	}
	lock, err := os.OpenFile(stampFile, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil || current() {
		return mirror, err
	}
	if err := update(root, cache); err != nil {
		return "", err
	}
	return mirror, os.WriteFile(stampFile, []byte(stamp), 0o600)
}

func update(root, cache string) error {
	status, err := os.ReadFile(root + database)
	if err != nil {
		return err
	}
	if err := makeFolder(cache + "/etc"); err != nil {
		return err
	}
	wanted := map[string]bool{cache + "/etc": true}
	for line := range bytes.Lines(status) {
		// Under "Conffiles:", each line is a space, a path and its MD5.
		if !bytes.HasPrefix(line, []byte(" /etc/")) {
			continue
		}
		fields := strings.Fields(string(line))
		if len(fields) < 2 || fields[0] != filepath.Clean(fields[0]) {
			continue
		}
		if content, mode, ok := pristine(root, fields[0], fields[1]); ok {
			if err := place(cache, cache+fields[0], content, mode); err != nil {
				return err
			}
			for path := cache + fields[0]; !wanted[path]; path = filepath.Dir(path) {
				wanted[path] = true
			}
		}
	}
	return filepath.WalkDir(cache+"/etc", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || wanted[path] {
			return err
		}
		if err := os.RemoveAll(path); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
}

// pristine returns a file if it has the given sum, and anyone may read it.
func pristine(root, path, sum string) (content []byte, mode fs.FileMode, ok bool) {
	info, err := os.Lstat(root + path)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o004 == 0 || info.Size() > maxBytes {
		return nil, 0, false
	}
	for dir := filepath.Dir(path); dir != "/etc"; dir = filepath.Dir(dir) {
		if above, err := os.Stat(root + dir); err != nil || above.Mode()&0o001 == 0 {
			return nil, 0, false
		}
	}
	content, err = os.ReadFile(root + path)
	actual := md5.Sum(content) //nolint:gosec // As above.
	return content, info.Mode().Perm() & 0o755, err == nil && hex.EncodeToString(actual[:]) == sum
}

func place(cache, path string, content []byte, mode fs.FileMode) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	next := cache + "/next"
	return errors.Join(makeFolder(filepath.Dir(path)), os.WriteFile(next, content, 0o600), os.Chmod(next, mode), os.RemoveAll(path), os.Rename(next, path))
}

// makeFolder passes over the umask, since root's commands run as another user.
func makeFolder(dir string) error {
	if info, err := os.Lstat(dir); err == nil && info.IsDir() {
		return nil
	}
	return errors.Join(makeFolder(filepath.Dir(dir)), os.RemoveAll(dir), os.Mkdir(dir, 0o700), os.Chmod(dir, 0o755)) //nolint:gosec // Its files are public.
}
