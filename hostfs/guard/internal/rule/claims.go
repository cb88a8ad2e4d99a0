package rule

import (
	"slices"
	"strings"

	"realm/hostfs/gitdir"
	"realm/spec"
)

// ClaimKind says what a file asks of another path.
type ClaimKind uint8

// The kinds of claim.
const (
	// Protects a path, whether or not it exists, and all below it.
	Protects ClaimKind = iota + 1
	// Passes is for a folder that git is led to or through. No link may stand there.
	Passes
	// Imports is for a file that an agent reads as part of its instructions.
	Imports
	// Reads is for any other path that the claims of Source depend on.
	Reads
	// Stores is for a git folder that has a checkout.
	Stores
)

// Claim is a rule that comes from a file and not from a pattern.
type Claim struct {
	Kind ClaimKind
	// Source is the git folder, pointer, link or instruction file that makes it.
	Path, Source, Rule string
	// Guess says that Path is a word of a command line, and may not be meant as one.
	Guess bool
}

// RuleBinary is the rule of the programs that Realm is running.
const RuleBinary = "a program that Realm is running"

// claimer gathers one source's claims.
type claimer struct {
	World
	source string
	claims []Claim
}

// MayClaim reports whether an entry can be a source, or make its folder one. A
// link with a protected name can be one too.
func MayClaim(name string) bool { return name == ".git" || isMarker(name) || IsInstructions(name) }

// SourceOf returns the path whose claims a change to path may have started.
func SourceOf(path string) string {
	if dir, name := Split(path); isMarker(name) {
		return dir
	}
	return path
}

// Claims returns what the file or folder at source asks of other paths.
func Claims(w World, source string) []Claim {
	claims := claimsOf(w, source)
	if w.Host().Origin == "" {
		return claims
	}
	// In the fork's own folder the host's git reads the real workspace's files, which may name other programs.
	known := map[Claim]bool{}
	for _, c := range claims {
		known[c] = true
	}
	return append(claims, slices.DeleteFunc(claimsOf(onHost(w), source), func(c Claim) bool { return known[c] })...)
}

func claimsOf(w World, source string) []Claim {
	c := &claimer{World: w, source: source}
	dir, name := Split(source)
	switch kind := w.Kind(source); {
	case kind == Absent:
		return nil
	case kind == Folder && IsGitDir(w, source):
		c.repository(repositoryAt(source), "")
	case name == ".git":
		route := pointee(w, dir)
		c.passes(route, RuleGit)
		c.repository(repositoryAt(route.End), dir)
	case kind == Link && isRun(roleOf(w, source, kind)):
		c.protects(dir, name, linkRule(roleOf(w, source, kind).rule), false)
	case IsInstructions(name) && kind != Folder:
		walkImports(w, source, func(_ string, route Route) {
			c.add(Imports, RuleInstructions, route.End)
			c.add(Reads, RuleInstructions, slices.Concat(route.Links, route.Left)...)
		})
	default:
		return nil
	}
	return append(c.claims, Claim{Kind: Reads, Path: source, Source: source})
}

// Binary returns the claims of a program that the host is running.
func Binary(w World, unsafePath string) []Claim {
	c := &claimer{World: onHost(w), source: unsafePath}
	c.protects("/", unsafePath, RuleBinary, false)
	return c.claims
}

func isRun(r role) bool {
	return r.class == protected || r.class == hook || r.class == hooksFolder || r.class == config
}

func linkRule(rule string) string {
	const prefix = "the target of a link that is protected by "
	return prefix + strings.TrimPrefix(rule, prefix)
}

func (c *claimer) add(kind ClaimKind, rule string, paths ...string) {
	for _, path := range paths {
		if writable(c, path) {
			c.claims = append(c.claims, Claim{Kind: kind, Path: path, Source: c.source, Rule: rule})
		}
	}
}

// passes protects the links on a route: only the host can have made them.
func (c *claimer) passes(r Route, rule string) {
	c.add(Protects, rule, r.Links...)
	if c.add(Passes, rule, r.Left...); r.End != c.source {
		c.add(Passes, rule, r.End)
	}
}

// protects claims where unsafePath leads from dir, each link on the way, and
// what the links in a folder there lead to, such as a hook kept among the sources.
func (c *claimer) protects(dir, unsafePath, rule string, guess bool) {
	route := Follow(c, dir, c.Host().expand(unsafePath))
	kind := c.Kind(route.End)
	seen := slices.ContainsFunc(c.claims, func(old Claim) bool { return old.Kind == Protects && old.Path == route.End })
	if guess && kind != Regular {
		return
	}
	c.add(Protects, rule, route.Links...)
	c.add(Passes, rule, route.Left...)
	// A path to one of its own parents would freeze everything.
	if seen || Within(dir, route.End) || !writable(c, route.End) {
		return
	}
	c.claims = append(c.claims, Claim{Kind: Protects, Path: route.End, Source: c.source, Rule: rule, Guess: guess})
	if kind == Folder {
		c.protectsLinksIn(route.End, linkRule(rule))
	}
}

func (c *claimer) protectsLinksIn(dir, rule string) {
	entries, _ := c.List(dir)
	for _, e := range entries {
		if e.Kind == Link {
			c.protects(dir, e.Name, rule, false)
		}
	}
}

// maxIncludes bounds the files that one repository's config draws in.
const maxIncludes = 64

// repository claims what the settings name, for the checkout top or else the git
// folder's own. Every include counts, whatever its condition, which can change.
func (c *claimer) repository(r Repository, top string) {
	// Git runs a hook in the git folder during a push, and in a bare repository.
	tops := []string{top}
	if top == "" {
		if tops[0] = r.Own; strings.HasSuffix(r.Own, "/.git") {
			tops = append(tops, strings.TrimSuffix(r.Own, "/.git"))
		}
		c.add(Reads, RuleHooks, r.Own+"/hooks")
		if c.Kind(r.Own+"/hooks") == Link {
			c.protects(r.Own, "hooks", linkRule(RuleHooks), false)
		} else {
			c.protectsLinksIn(r.Own+"/hooks", linkRule(RuleHooks))
		}
	}
	c.add(Stores, RuleGit, r.Common)
	var named []gitdir.Named
	files := append([]string{r.Common + "/config", r.Own + "/config.worktree"}, c.Host().GitConfigs...)
	for i := 0; i < min(len(files), maxIncludes); i++ {
		dir, name := Split(files[i])
		route := Follow(c, "/", files[i])
		if c.add(Reads, RuleGit, files[i]); i >= 2 || len(route.Links) > 0 {
			c.protects(Follow(c, "/", dir).End, name, "a file that git's config includes", false)
		}
		text, _ := c.Read(route.End, gitdir.MaxConfigBytes)
		settings, _ := gitdir.ParseConfig(text)
		if worktree := settings.Get("core", "worktree"); worktree != "" && top == "" {
			route := Follow(c, r.Own, worktree)
			c.passes(route, "core.worktree")
			tops = append(tops, route.End)
		}
		for _, n := range settings.Paths() {
			if n.Kind != gitdir.Include {
				named = append(named, n)
			} else if path := c.Host().expand(n.Path); strings.HasPrefix(path, "/") {
				files = append(files, path)
			} else {
				files = append(files, dir+"/"+path)
			}
		}
	}
	for _, top := range tops {
		for _, n := range named {
			c.named(top, n)
		}
	}
}

func (c *claimer) named(top string, n gitdir.Named) {
	rule := strings.Replace(n.Key, "core.hookspath", "core.hooksPath", 1)
	// Husky's hooks are stubs in .husky/_ that run the scripts beside that folder.
	if parent, isStubs := strings.CutSuffix(strings.TrimRight(n.Path, "/"), "/_"); isStubs && n.Kind == gitdir.Hooks {
		c.protects(top, parent, rule, false)
	}
	// A package manager must be able to replace its own programs.
	if n.Kind == gitdir.Hooks || spec.Dependency(n.Path) == "" || n.Sure {
		c.protects(top, n.Path, rule, !n.Sure)
	}
}
