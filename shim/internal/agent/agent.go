// Package agent readies a session for a coding agent that runs wholly inside.
// From a description and the user's own set-up it works out the agent's
// variables, its files in the private home, and what the proxy lends it.
//
// It trusts the user's home and environment, and nothing in the private home or
// a workspace. It writes one thing outside: a login that was refreshed.
package agent

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"realm/internal/launch"
	"realm/internal/outside"
	"realm/sandbox/egress"
	"realm/spec"
)

const (
	workspaceKey = "$WORKSPACE"
	// keyTail is how much of a key Claude Code keeps, to know that the user approved it.
	keyTail = 20
	// maxNotices keeps a folder of odd files from burying the agent's first screen.
	maxNotices = 8
	// maxNamed is how many files one notice lists.
	maxNamed = 5
)

// terminalVariables are what an agent's screen needs, besides the settings that every command gets.
var terminalVariables = []string{"KITTY_WINDOW_ID", "EDITOR", "VISUAL"}

// Session is what an agent is set up in.
type Session struct {
	Workspace string
	// Home is the host's folder that holds the private home.
	Home, StateDir string
	Policy         *spec.Policy
	Outside        outside.Runner
	// Hold keeps the session from ending until release, or fails if it is ending.
	Hold func() (release func(), err error)
}

// Setup is one agent's start.
type Setup struct {
	Session
	Env     map[string]string
	Grants  egress.Grants
	Notices []spec.Notice
	// Argv starts it on an image.
	Argv []string

	name string
	user user
	// userEnv is as the user has it, without what Dotenv adds.
	userEnv map[string]string
	// placed has what stands inside in place of the user's keys and URLs, and
	// keys the places of all keys, whether or not the user has one there.
	placed []placed
	keys   []place
	// known has pairs of the user's text and what replaces it in any file.
	known [][2]string
	// keysSum changes with the user's keys, but not with a login's passing tokens.
	keysSum uint32
}

type placed struct {
	place
	value string
}

// Plan reads the user's set-up, and changes nothing.
func Plan(session Session, p *launch.Params) (*Setup, error) {
	s := &Setup{Session: session, name: p.Name, userEnv: p.UserEnv, Env: map[string]string{}, Notices: []spec.Notice{}, Grants: egress.Grants{Quiet: p.Agent.Quiet}}
	s.user = user{agent: p.Agent, env: maps.Clone(p.UserEnv), settings: map[string]document{}, granted: slices.Clone(session.Outside.Writable)}
	if !filepath.IsAbs(s.user.env["HOME"]) {
		return nil, spec.Errorf(spec.SchemaInvalid, "HOME is not an absolute path, so the agent's settings cannot be found").WithHint("set HOME")
	}
	for _, root := range session.Policy.WorkspaceRoots {
		// A root that holds the user's home folder does not count as writable by commands, since
		// that folder is never a workspace. Otherwise the user's own links to their dotfiles
		// would be refused.
		if root = spec.Resolve(root); !spec.Within(spec.Resolve(s.user.env["HOME"]), root) {
			s.user.granted = append(s.user.granted, root)
		}
	}
	if err := s.load(); err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(terminalVariables, p.Agent.Pass) {
		if _, fixed := session.Policy.Env[name]; !fixed && s.user.env[name] != "" {
			s.Env[name] = s.user.env[name]
		}
	}
	if maps.Copy(s.Env, p.Agent.Env); p.Path != "" {
		s.Env["PATH"] = p.Path
	}
	return s, s.allowModels()
}

// put has value stand at a place inside.
func (s *Setup) put(at place, value string) {
	if at.variable != "" {
		s.Env[at.variable] = value
	} else {
		s.placed = append(s.placed, placed{at, value})
	}
}

// hide has standIn take the place of a key, wherever else the user has written it.
func (s *Setup) hide(key, standIn string) {
	// A short key, such as "none" for a local server, may also be an ordinary word in other
	// files, so it is not replaced there.
	if len(key) >= 12 {
		s.known = append(s.known, [2]string{key, standIn})
	}
	if len(key) > keyTail {
		s.known = append(s.known, [2]string{key[len(key)-keyTail:], standIn[len(standIn)-keyTail:]})
	}
}

// holdsKey reports whether text has one of the user's keys.
func (s *Setup) holdsKey(text string) bool {
	return slices.ContainsFunc(s.known, func(pair [2]string) bool { return strings.Contains(text, pair[0]) })
}

// replacer also moves the paths of what is brought in, as a hook's command names them.
func (s *Setup) replacer() *strings.Replacer {
	pairs := slices.Clone(s.known)
	for _, rel := range s.user.agent.Copy {
		pairs = append(pairs, [2]string{s.user.path(rel), filepath.Join(spec.Home, rel)})
	}
	// A Replacer takes the first pair that matches, so the longest texts go first.
	slices.SortStableFunc(pairs, func(a, b [2]string) int { return cmp.Compare(len(b[0]), len(a[0])) })
	var flat []string
	for _, pair := range pairs {
		flat = append(flat, pair[0], fence+pair[1]+fence)
	}
	return strings.NewReplacer(flat...)
}

func (s *Setup) notify(hint, format string, args ...any) {
	if len(s.Notices) < maxNotices {
		s.Notices = append(s.Notices, spec.Notice{Kind: "agent", Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\ufffd"), Hint: hint})
	}
}

func (s *Setup) leaveOut(path string, why error) {
	s.notify("", "%s is left out: %v", path, why)
}

func few(names []string) string {
	if more := len(names) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), more)
	}
	return strings.Join(names, ", ")
}

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
