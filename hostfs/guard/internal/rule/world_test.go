package rule

import (
	"io/fs"
	"maps"
	"slices"
	"strings"

	"realm/spec"
)

const (
	home = "/home/u"
	root = home + "/w"
	// A world that has this folder is a fork of it.
	origin = home + "/projects/real"
)

// files describes a world. A name is relative to the workspace unless it starts
// with a slash, and ends with one for a folder. A link's text starts with "-> ".
type files map[string]string

func (f files) with(more files) files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

// gitFolder returns the least that git takes for one.
func gitFolder(dir string) files {
	return files{dir + "/HEAD": "ref: refs/heads/main\n", dir + "/objects/": "", dir + "/refs/": "", dir + "/hooks/": "", dir + "/config": "[core]\nbare = false\n"}
}

func absolute(name string) string {
	if name = strings.TrimSuffix(name, "/"); name == "" || name[0] == '/' {
		return name
	}
	return root + "/" + name
}

// fake is a World in memory.
type fake struct {
	kinds map[string]Kind
	texts map[string]string
	tree  Tree
	// committed holds what each name has been in the user's commits.
	committed map[string][]string
	claims    []Claim
	origin    string
}

func newFake(all files, policy spec.Policy, committed map[string][]string) *fake {
	w := &fake{kinds: map[string]Kind{}, texts: map[string]string{}, committed: committed}
	w.tree = Tree{Base: root, Rules: spec.NewRules(&policy), Writable: true, Workspace: true}
	for name, text := range all.with(files{root + "/": ""}) {
		path := absolute(name)
		w.kinds[path], w.texts[path] = Regular, text
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			w.kinds[path], w.texts[path] = Link, target
		} else if strings.HasSuffix(name, "/") {
			w.kinds[path] = Folder
		}
		for dir, _ := Split(path); dir != ""; dir, _ = Split(dir) {
			w.kinds[dir] = Folder
		}
	}
	if w.kinds[origin] == Folder {
		w.origin = origin
	}
	for _, path := range slices.Sorted(maps.Keys(w.kinds)) {
		if Within(path, root) {
			w.claims = append(w.claims, Claims(w, path)...)
		}
	}
	return w
}

func (w *fake) Kind(path string) Kind { return w.kinds[path] }
func (w *fake) Made(string) bool      { return false }

func (w *fake) Host() *Host {
	return &Host{Root: root, Home: home, Origin: w.origin, GitConfigs: []string{home + "/.gitconfig"}}
}

func (w *fake) Read(path string, limit int64) ([]byte, error) {
	switch text := w.texts[path]; {
	case w.kinds[path] == Absent:
		return nil, fs.ErrNotExist
	case w.kinds[path] != Regular || int64(len(text)) > limit:
		return nil, fs.ErrInvalid
	default:
		return []byte(text), nil
	}
}

func (w *fake) List(dir string) (entries []Entry, _ error) {
	for _, path := range slices.Sorted(maps.Keys(w.kinds)) {
		if parent, name := Split(path); parent == dir {
			entries = append(entries, Entry{name, w.kinds[path]})
		}
	}
	return entries, nil
}

func (w *fake) Readlink(path string) (string, bool) { return w.texts[path], w.kinds[path] == Link }

func (w *fake) Tree(path string) *Tree {
	if Within(path, root) {
		return &w.tree
	}
	return nil
}

// Hidden takes every credential for the host's.
func (w *fake) Hidden(path string, kind Kind) string {
	if w.Tree(path) == nil || w.kinds[path] == Absent {
		return ""
	}
	name := w.tree.Name(path)
	if v := w.tree.Rules.Credential(name, kind == Folder, func() []byte { return []byte(w.texts[path]) }); v.Denied && !v.Installed(name) {
		return v.Rule
	}
	return ""
}

func (w *fake) Claims(path string) []Claim {
	return slices.DeleteFunc(slices.Clone(w.claims), func(c Claim) bool { return c.Path != path })
}

func (w *fake) Below(dir string) []Claim {
	return slices.DeleteFunc(slices.Clone(w.claims), func(c Claim) bool { return c.Path == dir || !Within(c.Path, dir) })
}

type contents []string

func (c contents) Holds(content []byte) bool { return slices.Contains(c, string(content)) }
func (c contents) Any() bool                 { return len(c) > 0 }

func (w *fake) Versions(_ Repository, name string) Versions { return contents(w.committed[name]) }
