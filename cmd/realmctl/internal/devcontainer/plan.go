package devcontainer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"realm/spec"
)

// maxPorts is more than a user would want to read through.
const maxPorts = 64

// Plan is what Realm would take from a file, and what it would not.
type Plan struct {
	File string `json:"file"`
	// At most one of Image and Build is set.
	Image string `json:"image,omitempty"`
	Build *Build `json:"build,omitempty"`
	// Env and Commands keep ${containerEnv:NAME} until Resolve.
	Env      map[string]string `json:"env"`
	Ports    []Port            `json:"ports"`
	Commands []Command         `json:"commands"`
	Ignored  []Ignored         `json:"ignored"`

	// containerEnv is the part of Env that the rest may refer to.
	containerEnv map[string]string
}

// Port is a port inside, to be shown on the host's loopback.
type Port struct {
	Port     int `json:"port"`
	HostPort int `json:"hostPort"`
}

// Command is one set-up command.
type Command struct {
	Key  string   `json:"key"`
	Argv []string `json:"argv"`
}

// Ignored is a setting that Realm does not take.
type Ignored struct {
	Key string `json:"key"`
	Why string `json:"why"`
}

// whyIgnored has the keys whose loss a user may feel.
var whyIgnored = map[string]string{
	"mounts":            "only you can grant a mount, with `realmctl allow --mount PATH`",
	"workspaceMount":    "the workspace is at its own path inside",
	"workspaceFolder":   "the workspace is at its own path inside",
	"runArgs":           "no engine runs the container",
	"initializeCommand": "it would run on the host",
	"postAttachCommand": "no editor attaches",
	"features":          "their installers need root; use `realmctl packages add NAME`, or a Dockerfile",
	"privileged":        "commands have no privileges",
	"capAdd":            "commands have no privileges",
	"securityOpt":       "the sandbox's profile is fixed",
	"remoteUser":        "commands run as you",
	"containerUser":     "commands run as you",
	"dockerComposeFile": "Realm starts no other containers; start them yourself, and reach them with `realmctl allow --host-port N`",
	"hostRequirements":  "limits in the policy decide",
	"customizations":    "it is for editors",
	"secrets":           "only you can lend a secret, with secrets in the policy",
	"build.options":     "they could give the build the host's files",
}

// object is a JSON object from which keys are taken, so that those left can be named.
type object struct {
	prefix string
	keys   map[string]json.RawMessage
}

type parser struct {
	*Plan
	variables
	// err is the first mistake in the file.
	err error
}

func parse(data []byte, root, id string) (*Plan, error) {
	data, err := hujson.Standardize(append(bytes.TrimPrefix(data, []byte("\ufeff")), '\n'))
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	var top object
	if json.Unmarshal(data, &top.keys) != nil || top.keys == nil {
		return nil, errors.New("it must hold an object")
	}
	p := parser{Plan: &Plan{Env: map[string]string{}, Ports: []Port{}, Commands: []Command{}, Ignored: []Ignored{}}, variables: variables{root, id}}
	p.system(top)
	p.environment(top, "containerEnv")
	p.containerEnv = maps.Clone(p.Env)
	p.environment(top, "remoteEnv")
	p.ports(top, "forwardPorts")
	p.ports(top, "appPort")
	for _, key := range []string{"onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand"} {
		p.commands(top, key)
	}
	delete(top.keys, "$schema")
	p.ignoreRest(top)
	return p.Plan, p.err
}

func (p *parser) fail(key, format string, args ...any) {
	p.err = cmp.Or(p.err, fmt.Errorf("%.80s %s", key, fmt.Sprintf(format, args...)))
}

func (p *parser) ignore(key, why string) { p.Ignored = append(p.Ignored, Ignored{key, why}) }

func (p *parser) ignoreRest(o object) {
	for _, name := range slices.Sorted(maps.Keys(o.keys)) {
		key := o.prefix + name
		why := cmp.Or(whyIgnored[key], "Realm has no use for it")
		var features map[string]any
		if key == "features" && json.Unmarshal(o.keys[name], &features) == nil {
			key += " (" + strings.Join(slices.Sorted(maps.Keys(features)), ", ") + ")"
		}
		p.ignore(key, why)
	}
}

// take decodes a key, if it is there, and removes it.
func (p *parser) take(o object, name, kind string, value any) {
	if raw, ok := o.keys[name]; ok && json.Unmarshal(raw, value) != nil {
		p.fail(o.prefix+name, "must be %s", kind)
	}
	delete(o.keys, name)
}

// text takes a string that cannot do without its variables.
func (p *parser) text(o object, name string) (text string) {
	p.take(o, name, "a string", &text)
	text, unread := p.expand(text)
	if unread != "" {
		p.fail(o.prefix+name, "needs your variable %.80s, and Realm reads none; give it a default, as in ${localEnv:NAME:default}", unread)
	}
	return text
}

func (p *parser) system(top object) {
	build := object{prefix: "build."}
	p.take(top, "build", "an object", &build.keys)
	p.Image = p.text(top, "image")
	// The first form of the file had these two at the top.
	b := &Build{Dockerfile: cmp.Or(p.text(build, "dockerfile"), p.text(top, "dockerFile")), Context: cmp.Or(p.text(build, "context"), p.text(top, "context"))}
	if b.Dockerfile != "" {
		// The specification says ".", but projects are written for its tools, which take the Dockerfile's folder.
		b.Context = cmp.Or(b.Context, filepath.Dir(b.Dockerfile))
		p.Build, b.Target, b.Args = b, p.text(build, "target"), p.values(build, "args")
		if p.Image != "" {
			p.Image = ""
			p.ignore("image", "the Dockerfile is built instead")
		}
	}
	p.ignoreRest(build)
	if _, local := spec.ImagePath(p.Image); local || p.Image != "" && !regexp.MustCompile(`^\w[\w.:/@-]{0,1000}$`).MatchString(p.Image) {
		p.fail("image", "must name an image in a registry, as in registry.example.com/base:1")
	}
}

// values takes an object of variables, less those that cannot be passed on.
func (p *parser) values(o object, key string) map[string]string {
	var given map[string]*string
	p.take(o, key, "an object of strings", &given)
	values, isName := map[string]string{}, regexp.MustCompile(`^[A-Za-z_][\w.-]*$`).MatchString
	for _, name := range slices.Sorted(maps.Keys(given)) {
		shown := o.prefix + key + "." + name
		if given[name] == nil {
			p.ignore(shown, "a variable cannot be unset")
		} else if value, unread := p.expand(*given[name]); unread != "" {
			p.ignore(shown, "it would pass on your variable "+unread)
		} else if !isName(name) || strings.ContainsRune(value, 0) {
			p.ignore(shown, "it is not a valid variable")
		} else {
			values[name] = value
		}
	}
	return values
}

func (p *parser) environment(top object, key string) {
	values := p.values(top, key)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if name == "HOME" || name == "REALM" || slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"}, strings.ToLower(name)) {
			p.ignore(key+"."+name, "the sandbox sets it")
		} else {
			p.Env[name] = values[name]
		}
	}
}

// ports reads forwardPorts, whose strings are HOST:PORT, and appPort, whose strings are Docker's HOSTPORT:PORT.
func (p *parser) ports(top object, key string) {
	var value any
	p.take(top, key, "ports", &value)
	list, isList := value.([]any)
	if !isList && value != nil {
		list = []any{value}
	}
	for _, item := range list {
		text := strings.TrimPrefix(strings.TrimPrefix(fmt.Sprint(item), "localhost:"), "127.0.0.1:")
		outer, inner, both := strings.Cut(text, ":")
		if !both {
			inner = outer
		}
		hostPort, outerErr := strconv.ParseUint(outer, 10, 16)
		port, innerErr := strconv.ParseUint(inner, 10, 16)
		if outerErr != nil || innerErr != nil || port == 0 {
			p.ignore(fmt.Sprintf("%s %.80v", key, item), "it is not one port of the sandbox's own")
		} else if !slices.ContainsFunc(p.Ports, func(other Port) bool { return other.Port == int(port) }) {
			p.Ports = append(p.Ports, Port{int(port), int(hostPort)})
		}
		if len(p.Ports) > maxPorts {
			p.fail(key, "has over %d ports", maxPorts)
			return
		}
	}
}

// commands reads a script, a list of arguments, or an object of those.
func (p *parser) commands(top object, key string) {
	var raw json.RawMessage
	var named map[string]json.RawMessage
	if p.take(top, key, "a command", &raw); raw == nil {
		return
	}
	if json.Unmarshal(raw, &named) != nil {
		p.command(key, raw)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		p.command(key+"."+name, named[name])
	}
}

func (p *parser) command(key string, raw json.RawMessage) {
	var script string
	var argv []string
	if json.Unmarshal(raw, &script) != nil && json.Unmarshal(raw, &argv) != nil {
		p.fail(key, "must be a string or a list of strings")
	} else if script != "" {
		argv = []string{"/bin/sh", "-c", script}
	}
	for i := range argv {
		var unread string
		if argv[i], unread = p.expand(argv[i]); unread != "" {
			p.ignore("${localEnv:"+unread+"} in "+key, "your variables are not read, so it is empty")
		}
	}
	if len(argv) > 0 {
		p.Commands = append(p.Commands, Command{key, argv})
	}
}
