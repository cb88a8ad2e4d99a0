package toolchain

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"realm/internal/redact"
	"realm/spec"
)

const (
	// maxHops bounds a chain of links, wrappers and interpreters.
	maxHops = 40
	// scriptBytes of a program are read, to see whether it starts another.
	scriptBytes = 1 << 20
	// bundleBytes is the size from which a script counts as a generated bundle, and is not searched for keys.
	bundleBytes = 64 << 10
)

// Program is one installed program, and what it needs inside.
type Program struct {
	// Path is the file to run, past any link, shim or wrapper.
	Path string
	// Mounts are shown read-only at the same place.
	Mounts []string
	// Bin is its interpreter's folder, if that must be put on PATH.
	Bin string
	// Interpreter is the file that runs it, if it is a script.
	Interpreter string
}

// search is the state of the search for one program.
type search struct {
	Host
	// writable holds for a path that a command could have changed. What such a
	// file points to is never mounted.
	writable func(path string) bool
	hops     int
	// withKeys lists the scripts on the way that hold a secret.
	withKeys []string
}

// Program finds a program by its name or absolute path, as the user's shell would.
func (h Host) Program(name string, writable func(path string) bool) (Program, error) {
	s := &search{Host: h, writable: writable}
	p, err := s.named(name)
	if err != nil {
		return p, err
	}
	for _, script := range s.withKeys {
		// A wrapper with a key is not run inside, but would still be readable there if one of the mounts holds it.
		if slices.ContainsFunc(p.Mounts, func(mount string) bool { return spec.Within(script, mount) && (script == p.Path || !isSystem(mount)) }) {
			return Program{}, spec.Errorf(spec.PolicyDenied, "%s holds what looks like a key, and would be readable inside", script).
				WithHint("take the key out of that script, and set it in your environment")
		}
	}
	p.Mounts = outermost(slices.DeleteFunc(p.Mounts, isSystem))
	for _, mount := range p.Mounts {
		if err := h.Admit(mount); err != nil {
			return p, spec.Errorf(spec.PolicyDenied, "%s cannot be shown inside: %s", name, spec.Classify(err, spec.PolicyDenied).Reason).
				WithHint("install it in a folder of its own, such as below ~/.local or /opt")
		}
	}
	return p, nil
}

func (s *search) named(name string) (Program, error) {
	// Installers add these to PATH in a file that only some shells read.
	usual := []string{".local/bin", "." + name + "/bin", "." + name + "/local", ".bun/bin", ".npm-global/bin"}
	candidates := []string{name}
	if !filepath.IsAbs(name) {
		candidates = nil
		for _, dir := range append(filepath.SplitList(s.Getenv("PATH")), below(s.Getenv("HOME"), usual...)...) {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	for _, path := range candidates {
		if filepath.IsAbs(path) && isProgram(path) {
			return s.at(path)
		}
	}
	return Program{}, spec.Errorf(spec.SchemaInvalid, "%s is not installed, or not on PATH", name).WithHint("install it as its own manual says, and see that it runs outside the sandbox")
}

func (s *search) at(path string) (Program, error) {
	if s.hops++; s.hops > maxHops {
		return Program{}, spec.Errorf(spec.SchemaInvalid, "%s leads back to itself", path).WithHint("install it anew")
	}
	if s.writable(path) {
		return Program{Path: spec.Resolve(path)}, nil
	}
	if chosen := s.askManager(path); chosen != "" {
		return s.at(chosen)
	}
	path = filepath.Join(spec.Resolve(filepath.Dir(path)), filepath.Base(path))
	if target := linkTarget(path); target != "" {
		return s.at(target)
	}
	p := Program{Path: path, Mounts: packageOf(path)}
	interpreter, script := readScript(path)
	if len(interpreter) == 0 || spec.Within(path, nixStore) {
		return p, nil
	}
	isShell := strings.HasSuffix(interpreter[len(interpreter)-1], "sh")
	// Look for keys only in what the user may have written. Those in a published package or bundle are public.
	if (isShell || len(script) < bundleBytes && !strings.Contains(path, "/node_modules/")) && redact.InScript(script) {
		s.withKeys = append(s.withKeys, path)
	}
	if isShell {
		// Run the wrapped file in place of a shell wrapper, which may set a key, or use $HOME,
		// which differs inside.
		if wrapped, plain := wrappedBy(path, script, s.Getenv("HOME")); plain {
			return s.at(wrapped)
		} else if wrapped != "" && !isSystem(wrapped) {
			return p, spec.Errorf(spec.SchemaInvalid, "the wrapper %s cannot be passed over: it adds arguments, or %s is not executable", path, wrapped).
				WithHint(`make that file executable, end the wrapper with: exec %s "$@", and give other arguments after --`, wrapped)
		}
	}
	runner, err := s.named(interpreter[len(interpreter)-1])
	if err != nil {
		return p, err
	}
	p.Interpreter = runner.Path
	if p.Mounts = append(p.Mounts, runner.Mounts...); len(interpreter) == 1 {
		// The kernel opens the interpreter by the path in the #! line, so that path must exist inside too.
		p.Mounts = slices.Concat(p.Mounts, packageOf(interpreter[0]), s.linked(interpreter[0]))
	} else if !isSystem(runner.Path) {
		p.Bin = filepath.Dir(runner.Path)
	}
	return p, nil
}

// askManager returns the program that a version manager's shim stands for, or "".
func (s *search) askManager(shim string) string {
	dir := filepath.Dir(shim)
	manager := strings.TrimPrefix(filepath.Base(filepath.Dir(dir)), ".")
	if filepath.Base(dir) != map[string]string{"mise": "shims", "asdf": "shims", "nodenv": "shims", "pyenv": "shims", "volta": "bin"}[manager] {
		return ""
	}
	candidates := append(below(filepath.Dir(dir), "bin/"+manager), spec.Resolve(shim))
	for _, onPath := range filepath.SplitList(s.Getenv("PATH")) {
		candidates = append(candidates, below(onPath, manager)...)
	}
	i := slices.IndexFunc(candidates, func(path string) bool {
		return filepath.IsAbs(path) && filepath.Base(path) == manager && !s.writable(path)
	})
	if i < 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	ask := exec.CommandContext(ctx, candidates[i], "which", filepath.Base(shim))
	// Run in a workspace, the manager would obey settings that a command may have written.
	ask.Dir = "/"
	if answer, err := ask.Output(); err == nil && filepath.IsAbs(string(answer)) {
		return strings.TrimSpace(string(answer))
	}
	return ""
}

// nixStore's packages name each other by path, and it is readable by all.
const nixStore = "/nix/store"

// packageOf returns the folders that were installed with a file.
func packageOf(path string) []string {
	dir := filepath.Dir(path)
	prefix := filepath.Dir(dir)
	if spec.Within(path, nixStore) {
		return []string{nixStore}
	}
	if brew, _, ok := strings.Cut(path, "/Cellar/"); ok {
		return below(brew, "Cellar", "opt", "lib")
	}
	// Dependencies lie beside the package, and pnpm's are reached through links.
	for _, modules := range []string{"/.pnpm", "/node_modules"} {
		if above, _, ok := strings.Cut(path, modules+"/"); ok {
			return []string{above + modules}
		}
	}
	switch t := installation(dir); {
	case has(prefix, "pyvenv.cfg"):
		return below(prefix, "bin", "lib", "lib64", "pyvenv.cfg")
	case t != nil:
		return t.Mounts
	case filepath.Base(dir) == "bin" && filepath.Base(filepath.Dir(prefix)) == "releases":
		return []string{prefix}
	case filepath.Base(prefix) == "releases":
		return []string{dir}
	}
	return []string{path}
}

// readScript returns a script's interpreter, after "env" if that looks it up.
func readScript(path string) (interpreter []string, text string) {
	f, err := os.Open(path)
	if err != nil {
		return nil, ""
	}
	head, err := io.ReadAll(io.LimitReader(f, 2))
	isScript := string(head) == "#!"
	if isScript {
		head, err = io.ReadAll(io.LimitReader(f, scriptBytes))
	}
	text = string(head)
	first, _, _ := strings.Cut(text, "\n")
	words := slices.DeleteFunc(strings.Fields(first), func(word string) bool { return word[0] == '-' || strings.Contains(word, "=") })
	switch {
	case errors.Join(err, f.Close()) != nil || !isScript || len(words) == 0:
		return nil, ""
	case filepath.Base(words[0]) == "env" && len(words) > 1:
		return words[:2], text
	}
	return words[:1], text
}

// wrappedBy returns the file that a shell script hands its arguments to, or "".
// It is plain if the script adds none, and the file can be run in its place.
func wrappedBy(path, script, home string) (wrapped string, plain bool) {
	dir := filepath.Dir(path)
	spell := strings.NewReplacer("\\\n", " ", `$(dirname "$0")`, dir, "$basedir", dir, "${basedir}", dir, "$HOME", home, "${HOME}", home,
		" ~/", ` "`+home+`"/`, "${@}", "$@", `${1+"$@"}`, "$@", "$*", "$@")
	word := regexp.MustCompile(`#.*|\d?[<>]+&?\s*[^\s;&|]+|[;&|]|(?:"[^"]*"|'[^']*'|[^\s"';&|<>])+`)
	runsScripts := regexp.MustCompile(`/(?:node|bun|deno|python[\d.]*|\w*sh)$`)
	unquote := strings.NewReplacer(`"`, "", "'", "")
	for line := range strings.Lines(spell.Replace(script)) {
		if !strings.Contains(line, "$@") {
			continue
		}
		words, file, previous := word.FindAllString(line, -1), "", ""
		for i, text := range words {
			text = unquote.Replace(text)
			// A file after the program's own option is that option's value.
			isValue := file != "" && !runsScripts.MatchString(file) && strings.HasPrefix(previous, "-") && previous != "--"
			switch {
			case text == ";" || text == "&" || text == "|":
				file = ""
			case text == "$@" && file != "":
				isLast := i+1 == len(words) || strings.ContainsAny(words[i+1], "#<>;&|") && !strings.ContainsAny(words[i+1][:1], `-"'`)
				if wrapped = filepath.Clean(file); previous == file && isLast && isProgram(file) {
					return wrapped, true
				}
			case filepath.IsAbs(text) && has("/", text) && !isDir(text) && filepath.Base(text) != "env" && !isValue:
				file = text
			}
			previous = text
		}
	}
	return wrapped, false
}
