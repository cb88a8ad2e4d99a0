package spec

import (
	"cmp"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// Agent describes a program that `realmctl agent` runs inside.
//
// A path is relative to the home folder: the user's outside, and the private
// one inside. A place is "$VARIABLE", or "PATH#a/b" for a value in one of
// Settings. "$WORKSPACE" stands for the workspace's path in a key of a file.
type Agent struct {
	// Program is a name on the user's PATH, or an absolute path.
	Program string `json:"program"`
	// Args come before the user's own.
	Args []string          `json:"args,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	// Yolo is added to those by --yolo.
	Yolo *AgentYolo `json:"yolo,omitempty"`
	// Pass names the user's variables that the agent sees as they are.
	Pass []string `json:"pass,omitempty"`
	// Dotenv lists files that have the variables which the user's environment lacks.
	Dotenv []string `json:"dotenv,omitempty"`
	// Moved says where a path lies outside while a variable is set, as in
	// {".codex": "$CODEX_HOME"}.
	Moved map[string]string `json:"moved,omitempty"`
	// Copy lists files and folders to bring in.
	Copy []string `json:"copy,omitempty"`
	// Files are written as they stand.
	Files map[string]string `json:"files,omitempty"`
	// Settings are JSON or TOML files to bring in, by their path.
	Settings map[string]AgentSettings `json:"settings,omitempty"`
	Models   []AgentModel             `json:"models,omitempty"`
	// Quiet lists hosts, as a secret does, whose refusal is only logged.
	Quiet []string `json:"quiet,omitempty"`
}

// AgentYolo turns an agent's permission prompts off.
type AgentYolo struct {
	Args []string          `json:"args,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
}

// AgentSettings says how a file of the user's becomes the one inside.
type AgentSettings struct {
	// Only takes these parts, spelt a/b, into the file that the agent keeps
	// inside. Without it, the user's file takes the place of that one.
	Only []string `json:"only,omitempty"`
	// Drop leaves these parts out.
	Drop []string `json:"drop,omitempty"`
	// Default is merged below the user's values, and Set above them. Set adds to a list.
	Default map[string]any `json:"default,omitempty"`
	Set     map[string]any `json:"set,omitempty"`
}

// AgentModel is an endpoint, with the user's keys for it. It is allowed if one
// of its places holds something.
type AgentModel struct {
	// Each is the place of an object, or "PATH#" for a whole file. The model stands
	// for each of its members, whose name takes the place of "*" in the other places.
	Each string `json:"each,omitempty"`
	// When is a place that must hold true.
	When string `json:"when,omitempty"`
	// URL is the endpoint, unless a place in URLFrom has the user's own.
	URL     string   `json:"url,omitempty"`
	URLFrom []string `json:"urlFrom,omitempty"`
	// Keys are the places of keys. Those in KeyVariables hold the name of a
	// variable that has one, and those in KeyCommands a script that prints one.
	Keys         []string    `json:"keys,omitempty"`
	KeyVariables []string    `json:"keyVariables,omitempty"`
	KeyCommands  []string    `json:"keyCommands,omitempty"`
	Login        *AgentLogin `json:"login,omitempty"`
	// Headers are the places of "Name: value" lines that the agent sends with its requests.
	Headers []string `json:"headers,omitempty"`
	// Refuse lists words that a request's path may not hold, such as that of one which makes a key.
	Refuse []string `json:"refuse,omitempty"`
}

// AgentLogin is an OAuth login, whose parts are spelt a/b within File.
type AgentLogin struct {
	// File is a JSON file among Settings.
	File    string `json:"file"`
	Access  string `json:"access"`
	Refresh string `json:"refresh"`
	IDToken string `json:"idToken,omitempty"`
	// ExpiresAt is in milliseconds since 1970, and RefreshedAt in RFC 3339.
	ExpiresAt   string `json:"expiresAt,omitempty"`
	RefreshedAt string `json:"refreshedAt,omitempty"`
	TokenURL    string `json:"tokenUrl"`
	// Also lists further URLs that take the access token.
	Also []string `json:"also,omitempty"`
	// Lock is a folder that the agent makes while it refreshes.
	Lock string `json:"lock,omitempty"`
}

func (p *Policy) checkAgents() error {
	for _, name := range slices.Sorted(maps.Keys(p.Agents)) {
		if name == "" || len(name) > 32 || strings.Trim(name, letters+digits+"-_") != "" {
			return invalid("agents", "has a name that is not 1 to 32 letters, digits, - and _")
		}
		if err := p.Agents[name].check("agents." + name); err != nil {
			return err
		}
	}
	return nil
}

func (a Agent) check(key string) error {
	if a.Program == "" || strings.Contains(a.Program, "/") && !filepath.IsAbs(a.Program) {
		return invalid(key+".program", "must be a program's name or an absolute path (~ and $HOME are not expanded)")
	}
	return cmp.Or(
		checkEnv(key+".env", a.Env),
		checkEnv(key+".yolo.env", cmp.Or(a.Yolo, &AgentYolo{}).Env),
		each(key+".dotenv", a.Dotenv, checkHomePath),
		each(key+".copy", a.Copy, checkHomePath),
		each(key+".moved", slices.Sorted(maps.Keys(a.Moved)), checkHomePath),
		each(key+".files", slices.Sorted(maps.Keys(a.Files)), checkHomePath),
		each(key+".settings", slices.Sorted(maps.Keys(a.Settings)), a.checkSettings),
		each(key+".pass", a.Pass, checkPassed),
		each(key+".models", a.Models, a.checkModel),
		each(key+".quiet", a.Quiet, checkSecretHost),
	)
}

func checkPassed(key, name string) error {
	if !isVariable(name) {
		return invalid(key, "must be a variable's name, such as APP_MODEL; env sets a value")
	}
	return nil
}

func checkFilled(key, text string) error {
	if text == "" {
		return invalid(key, "must not be empty")
	}
	return nil
}

// checkSettings lets any other name pass as JSON, since files such as .apprc are.
func (a Agent) checkSettings(key, path string) error {
	how := a.Settings[path]
	if slices.Contains([]string{".yaml", ".yml", ".ini", ".xml", ".env"}, filepath.Ext(path)) {
		return invalid(key, "must be a JSON or TOML file; copy takes any other")
	} else if how.Only != nil && len(how.Only) == 0 {
		return invalid(key+".only", "must name a part; without only, the whole file is taken")
	}
	return cmp.Or(checkHomePath(key, path), each(key+".only", how.Only, checkFilled), each(key+".drop", how.Drop, checkFilled))
}

func checkHomePath(key, path string) error {
	if !filepath.IsLocal(path) || filepath.Clean(path) != path || path == "." || path[0] == '~' {
		return invalid(key, "must be a path below the home folder, such as .config/app")
	}
	return nil
}

func (a Agent) checkPlace(key, place string) error {
	file, part, _ := strings.Cut(place, "#")
	if _, listed := a.Settings[file]; listed && part != "" || strings.HasPrefix(place, "$") && isVariable(place[1:]) {
		return nil
	}
	return invalid(key, "must be $VARIABLE, or PATH#a/b with a PATH that is among settings")
}

func checkHTTPS(key, text string) error {
	if u, err := url.Parse(text); err != nil || u.Scheme != "https" || u.User != nil || !isName(u.Hostname()) && !isAddress(u.Hostname()) {
		return invalid(key, "must be an https URL, such as https://api.example.com")
	}
	return nil
}

func (a Agent) checkModel(key string, m AgentModel) error {
	if m.URL == "" && len(m.URLFrom) == 0 {
		return invalid(key, "needs url or urlFrom")
	}
	file, _, inFile := strings.Cut(m.Each, "#")
	if _, listed := a.Settings[file]; m.Each != "" && (!listed || !inFile) {
		return invalid(key+".each", "must be PATH#a/b, or PATH# for the whole file, with a PATH that is among settings")
	}
	err := cmp.Or(
		checkHTTPS(key+".url", cmp.Or(m.URL, "https://example.com")),
		a.checkPlace(key+".when", cmp.Or(m.When, "$UNSET")),
		each(key+".urlFrom", m.URLFrom, a.checkPlace),
		each(key+".keys", m.Keys, a.checkPlace),
		each(key+".keyVariables", m.KeyVariables, a.checkPlace),
		each(key+".keyCommands", m.KeyCommands, a.checkPlace),
		each(key+".headers", m.Headers, a.checkPlace),
		each(key+".refuse", m.Refuse, checkFilled),
	)
	l := m.Login
	if err != nil || l == nil {
		return err
	}
	if _, listed := a.Settings[l.File]; !listed || strings.HasSuffix(l.File, ".toml") || l.Access == "" || l.Refresh == "" {
		return invalid(key+".login", "needs access, refresh, and a JSON file that is among settings")
	}
	return cmp.Or(checkHTTPS(key+".login.tokenUrl", l.TokenURL), each(key+".login.also", l.Also, checkHTTPS), checkHomePath(key+".login.lock", cmp.Or(l.Lock, "unset")))
}
