package guard

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs/gitdir"
	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/watch"
)

// world shows package rule the real files.
type world struct {
	g    *Guard
	host *rule.Host
}

func hostOf(o Options) *rule.Host {
	h := &rule.Host{Root: o.Root}
	if o.Fork {
		h.Origin = o.Inside
	}
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		h.Home = filepath.Clean(home)
	}
	// The user's terminal may have other variables than the shim, so every place counts.
	configs := []string{
		"/etc/gitconfig", os.Getenv("GIT_CONFIG_SYSTEM"), os.Getenv("GIT_CONFIG_GLOBAL"),
		h.Home + "/.gitconfig", h.Home + "/.config/git/config", cmp.Or(os.Getenv("XDG_CONFIG_HOME"), h.Home+"/.config") + "/git/config",
	}
	h.GitConfigs = slices.Compact(slices.DeleteFunc(configs, func(path string) bool { return !filepath.IsAbs(path) }))
	return h
}

func (w world) Host() *rule.Host { return w.host }

func (w world) Tree(path string) *rule.Tree {
	if t := w.g.treeOf(path); t != nil {
		return &t.Tree
	}
	return nil
}

func (w world) Kind(path string) rule.Kind {
	f, err := w.g.stat(path)
	switch {
	case err == nil:
		return f.kind()
	case watch.Gone(err), err == unix.ENAMETOOLONG: //nolint:errorlint // It comes straight from the kernel.
		return rule.Absent
	}
	return rule.Unknown
}

func (w world) Read(path string, limit int64) ([]byte, error) {
	dir, name := rule.Split(path)
	return gitdir.Read(folder{w.g, dir}, name, limit)
}

func (w world) List(dir string) ([]rule.Entry, error) {
	fd, err := w.g.open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), dir)
	defer f.Close()
	listed, err := f.ReadDir(-1)
	entries := make([]rule.Entry, len(listed))
	for i, e := range listed {
		entries[i] = rule.Entry{Name: e.Name(), Kind: rule.Other}
		switch e.Type() {
		case 0:
			entries[i].Kind = rule.Regular
		case fs.ModeDir:
			entries[i].Kind = rule.Folder
		case fs.ModeSymlink:
			entries[i].Kind = rule.Link
		}
	}
	return entries, err
}

func (w world) Readlink(path string) (target string, ok bool) {
	var err error
	if len(path) < unix.PathMax {
		target, err = os.Readlink(path)
		return target, err == nil
	}
	err = w.g.inFolder(path, func(dir int, name string) (err error) {
		target, err = os.Readlink(byDescriptor(dir) + "/" + name)
		return err
	})
	return target, err == nil
}

func (w world) Hidden(path string, kind rule.Kind) string {
	if !w.g.mayHide(path, kind) {
		return ""
	}
	f, err := w.g.stat(path)
	if watch.Gone(err) {
		return ""
	} else if err != nil {
		return ruleUnreadable
	}
	return w.g.secrecy(path, f)
}

func (w world) Made(path string) bool {
	f, err := w.g.stat(path)
	return err == nil && w.g.isMade(path, f)
}

func (w world) Claims(path string) []rule.Claim { return w.g.claims.on(path) }
func (w world) Below(path string) []rule.Claim  { return w.g.claims.below(path) }

func (w world) Versions(r rule.Repository, name string) rule.Versions { return w.g.versions(r, name) }

func (g *Guard) versions(r rule.Repository, name string) gitdir.Versions {
	return g.ownership.Versions(r.Common, folder{g, r.Own}, folder{g, r.Common}, name)
}
