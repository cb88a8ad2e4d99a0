package rule

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"realm/spec"
)

// This file judges an agent's instruction files. An agent on the host reads them
// unconfined, follows their links and @path imports, and sends all to its model.

const (
	// MaxInstructionBytes bounds an instruction file, and any that it imports.
	MaxInstructionBytes = 16 << 20
	// maxDepth is as far as Claude Code and Gemini CLI follow imports.
	maxDepth = 5
	// maxMentions bounds the paths looked at for one instruction file.
	maxMentions = 20_000
)

// mentions returns each path that some agent could take an @ in text to import.
// Their Markdown readers differ, so every place where one might end counts.
func mentions(text []byte) (paths []string) {
	seen := map[string]bool{"": true}
	add := func(path string) {
		if !seen[path] && len(path) < 4096 && !strings.ContainsRune(path, 0) {
			seen[path], paths = true, append(paths, path)
		}
	}
	for at := 0; len(paths) <= maxMentions; at++ {
		next := bytes.IndexByte(text[at:], '@')
		if next < 0 {
			break
		}
		// As in a mail address.
		if at += next; at > 0 && text[at-1] < 0x80 && (unicode.IsLetter(rune(text[at-1])) || unicode.IsDigit(rune(text[at-1]))) {
			continue
		}
		word := strings.ReplaceAll(string(text[at+1:min(len(text), at+4097)]), `\ `, "\x01")
		if end := strings.IndexFunc(word, unicode.IsSpace); end >= 0 {
			word = word[:end]
		}
		word = strings.NewReplacer("\x01", " ", `\`, "").Replace(word)
		add(word)
		add(strings.TrimRight(word, ".,:;!?"))
		for i, c := range word {
			if strings.ContainsRune("*`#)]<>\"'", c) || (c == '_' || c == '~') && i > 0 && strings.Trim(word[i:], "_~.,") == "" {
				add(word[:i])
			}
		}
	}
	return paths
}

// walkImports visits source and each path that it draws in, and reports whether
// it could read them all. It reads no file that commands may not.
func walkImports(w World, source string, visit func(mention string, route Route)) (whole bool) {
	type step struct{ dir, mention string }
	dir, name := Split(source)
	level, seen, count := []step{{dir, name}}, map[string]bool{}, 0
	whole = true
	for depth := 0; depth <= maxDepth; depth++ {
		var next []step
		for _, s := range level {
			if count++; count > maxMentions {
				return false
			}
			route := Follow(w, s.dir, w.Host().expand(s.mention))
			visit(s.mention, route)
			// A link's imports may be read from its own folder or from its target's.
			named := s.dir
			if len(route.Links) > 0 {
				named, _ = Split(route.Links[0])
			}
			key := named + "\x00" + route.End
			if seen[key] || w.Tree(route.End) == nil || w.Kind(route.End) != Regular || w.Hidden(route.End, Regular) != "" {
				continue
			}
			seen[key] = true
			text, err := w.Read(route.End, MaxInstructionBytes)
			whole = whole && err == nil
			found, _ := Split(route.End)
			for _, mention := range mentions(text) {
				if next = append(next, step{found, mention}); len(route.Links) > 0 && named != found {
					next = append(next, step{named, mention})
				}
			}
		}
		level = next
	}
	return whole
}

// leak is a place that an instruction file must not lead to.
type leak struct{ mention, end string }

// leaks also returns the files that source draws in. For a fork those include
// the real workspace's, which an agent on the host would read in the fork's folder.
func leaks(w World, source string) (found []leak, files []string, whole bool) {
	visit := func(mention string, route Route) {
		end, kind := route.End, w.Kind(route.End)
		route.End = w.Host().inFork(end)
		if isLeak(w, mention, route, kind, len(route.Links) > 0 && route.Links[0] == source) {
			found = append(found, leak{mention, end})
		} else if kind == Regular && writable(w, route.End) {
			files = append(files, end)
		}
	}
	whole = walkImports(w, source, visit)
	if w.Host().Origin != "" {
		whole = walkImports(withOrigin{onHost(w), w.Host()}, source, visit) && whole
	}
	return found, files, whole
}

func isLeak(w World, mention string, route Route, kind Kind, linked bool) bool {
	if slices.ContainsFunc(route.Links, func(link string) bool { return Within(link, "/proc") || Within(link, "/dev") }) {
		return true
	}
	t := w.Tree(route.End)
	switch {
	case kind == Folder && !linked:
		return false
	case t == nil:
		// Many projects write @/lib/x for their own sources, which names nothing on the host.
		home := w.Host().Home
		return linked || kind != Absent || !strings.HasPrefix(mention, "/") || home != "" && Within(route.End, home)
	case kind != Absent && w.Hidden(route.End, kind) != "":
		return true
	}
	// By the name alone: the user may yet put a secret there.
	byContent := false
	v := t.Rules.Credential(t.Name(route.End), false, func() []byte { byContent = true; return nil })
	return (v.Denied || byContent) && spec.Dependency(t.Name(route.End)) == ""
}

// vetImports refuses a change that leads an instruction file to a credential or
// out of the workspace. Where the user's own version leads is up to them.
func (d *decision) vetImports(path string, r role) {
	sources := []string{path}
	for _, c := range d.before.Claims(path) {
		if c.Kind == Imports && c.Source != path {
			sources = append(sources, c.Source)
		}
	}
	if _, name := Split(path); !IsInstructions(name) {
		sources = sources[1:]
	}
	for _, source := range sources {
		old, vetted, _ := leaks(d.before, source)
		if was := d.c.Origin(source); was != "" && was != source && d.c.Path != source {
			// It goes along with its folder.
			moved, _, _ := leaks(d.before, was)
			old = append(old, moved...)
		}
		now, files, whole := leaks(d.after, source)
		if !whole {
			d.refuse(path, r, "cannot be checked: with what it imports it must be readable, at most %d MiB a file, and mention at most %d paths", MaxInstructionBytes>>20, maxMentions)
		}
		for _, l := range now {
			if !slices.Contains(old, l) {
				d.refuse(path, r, "would have an agent on the host read %.200q, which is a credential or lies outside", d.shown(l.end))
			}
		}
		for _, file := range files {
			switch copied := d.after.Host().inFork(file); {
			case slices.Contains(vetted, file) || file == path:
			case copied == file:
				d.Vetted = append(d.Vetted, file)
			case !isCopy(d.after, copied, file):
				d.refuse(path, r, "would have an agent on the host read the real workspace's %.200q, which differs from the fork's; name it by a relative path", d.shown(copied))
			}
		}
		d.Sources = append(d.Sources, source)
	}
}
