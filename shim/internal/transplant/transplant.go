// Package transplant works out how a program that is installed on the host runs
// on an image: where its files go, which interpreter starts it, and which of the
// host's libraries it brings. Nothing of the image is replaced, so the project's
// commands still get the image's own node and C library.
//
// It trusts the user's install, and reads only the names of the image's files.
package transplant

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"realm/internal/outside"
	"realm/spec"
)

// runtimes need no file but their own program, and so can be moved.
var runtimes = []string{"node", "nodejs", "bun", "deno"}

// Install is a program as the host has it.
type Install struct {
	// Program is the file to run. If it is a script, Interpreter is the file that runs it.
	Program, Interpreter string
	// Folders were installed with either, outside the host's system.
	Folders []string
}

// Site is a live container on an image.
type Site struct {
	// Root is where the host has the image's files, and Env has the image's variables.
	Root string
	Env  map[string]string
	// Mounts are those that it has already, the workspace's included.
	Mounts []spec.Mount
	// Vacant reports whether it could gain a mount at a path.
	Vacant  func(path string) bool
	Outside outside.Runner
}

// Plan is what starts the program there.
type Plan struct {
	// Mounts are to be added, read-only.
	Mounts []spec.Mount
	// Argv takes the place of the program's path.
	Argv []string
	Env  map[string]string
	// OwnPath says that the script finds its interpreter by PATH, as on the host.
	OwnPath bool
}

type planner struct {
	Site
	Plan
}

// Make changes nothing.
func Make(ctx context.Context, site Site, install Install) (Plan, error) {
	p := &planner{Site: site, Plan: Plan{Env: map[string]string{}}}
	for _, folder := range install.Folders {
		p.show(folder)
	}
	// A package's dependencies lie beside it.
	if above, _, ok := strings.Cut(install.Program, "/node_modules/"); ok && isSystem(install.Program) {
		p.show(above + "/node_modules")
	}
	p.Argv = []string{p.show(install.Program)}
	err := p.start(ctx, install)
	return p.Plan, err
}

func (p *planner) start(ctx context.Context, install Install) error {
	if install.Interpreter == "" {
		return p.link(p.libraries(ctx, install.Program))
	}
	named, options := firstLine(install.Program)
	movable := slices.Contains(runtimes, filepath.Base(install.Interpreter))
	if !movable && !isSystem(install.Interpreter) {
		p.OwnPath = true
		return p.link(p.libraries(ctx, install.Interpreter))
	}
	if movable {
		// A distribution's node reads parts of itself from fixed places in /usr.
		needs := p.libraries(ctx, install.Interpreter)
		if !slices.ContainsFunc(needs, func(path string) bool { return strings.HasPrefix(filepath.Base(path), "libnode.") }) {
			p.Argv = slices.Concat([]string{p.show(install.Interpreter)}, options, p.Argv)
			return p.link(needs)
		}
	}
	if filepath.IsAbs(named) && !isSystem(named) {
		// A virtual environment's link to the system's Python, whose libraries are of that version.
		if p.holds(install.Interpreter) {
			return nil
		}
	} else if own := p.lookPath(filepath.Base(named)); own != "" {
		p.Argv = slices.Concat([]string{own}, options, p.Argv)
		return nil
	}
	return spec.Errorf(spec.NotFound, "%s needs %s, which the image lacks and which cannot be brought in", install.Program, install.Interpreter).
		WithHint("add it to the image, or install a build of the agent that is one program")
}

// show returns where a host path is inside, and plans a mount if need be.
func (p *planner) show(path string) string {
	for _, m := range slices.Concat(p.Site.Mounts, p.Plan.Mounts) {
		if source := spec.Resolve(m.Source); spec.Within(spec.Resolve(path), source) {
			return m.Inside() + spec.Resolve(path)[len(source):]
		}
	}
	m := spec.Mount{Source: path, Target: path}
	if !p.Vacant(path) {
		m.Target = spec.HostDir + path
	}
	p.Plan.Mounts = append(p.Plan.Mounts, m)
	return m.Target
}

// resolve follows links as they lead in the image.
func (p *planner) resolve(path string) string {
	resolved, _ := securejoin.SecureJoin(p.Root, path)
	return strings.TrimPrefix(resolved, p.Root)
}

func (p *planner) holds(path string) bool {
	info, err := os.Lstat(p.Root + p.resolve(path))
	return err == nil && info.Mode().IsRegular()
}

func (p *planner) lookPath(name string) string {
	for _, dir := range append(filepath.SplitList(p.Site.Env["PATH"]), spec.StandardPath()...) {
		if path := filepath.Join(dir, name); filepath.IsAbs(dir) && p.holds(path) {
			return path
		}
	}
	return ""
}

// isSystem holds for what only a session on the host's system has.
func isSystem(path string) bool {
	return slices.ContainsFunc([]string{"/usr", "/bin", "/sbin", "/lib", "/lib64"}, func(dir string) bool { return spec.Within(path, dir) })
}

// firstLine returns the interpreter that a script names, past env, and its options.
func firstLine(script string) (interpreter string, options []string) {
	f, err := os.Open(script)
	if err != nil {
		return "", nil
	}
	defer f.Close()
	// The kernel reads no more.
	line, _ := bufio.NewReader(io.LimitReader(f, 256)).ReadString('\n')
	words := strings.Fields(strings.TrimPrefix(line, "#!"))
	i := slices.IndexFunc(words, func(word string) bool {
		return filepath.Base(word) != "env" && word[0] != '-' && !strings.Contains(word, "=")
	})
	if i < 0 {
		return "", nil
	}
	return words[i], words[i+1:]
}
