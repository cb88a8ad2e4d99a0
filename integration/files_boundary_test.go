package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// listedPackage is what `go list` says of a package.
type listedPackage struct {
	ImportPath, Dir, Export string
	GoFiles, Imports        []string
}

type packageGraph map[string]listedPackage

func loadPackageGraph(t *testing.T) packageGraph {
	// With the flags of the build, so that nothing is compiled again.
	list := exec.Command("go", "list", "-trimpath", "-tags=seccomp,runc_nocriu,netgo,osusergo", "-export", "-deps", "-json=ImportPath,Dir,Export,GoFiles,Imports", "./shim", "./cmd/realmctl")
	list.Dir, list.Stderr = rig.Repo, os.Stderr
	out, err := list.Output()
	rig.Must(t, err)
	graph := packageGraph{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listedPackage
		rig.Must(t, decoder.Decode(&p))
		graph[p.ImportPath] = p
	}
	return graph
}

var qualifiedName = regexp.MustCompile(`(realm/[\w/]+)\.\w+`)

func behindTheDispatcher(path string) bool {
	return strings.HasPrefix(path+"/", "realm/hostfs/") || strings.HasPrefix(path+"/", "realm/sandbox/")
}

// excused lists the uses that serve no client's request.
func excused(file, name string) bool {
	switch strings.TrimPrefix(file, rig.Repo+"/") {
	case "shim/serve.go":
		// The engine's container to serve is handed to the session unopened.
		return name == "realm/sandbox.Hosted"
	case "shim/committed.go", "shim/engine.go":
		// The doctor's and the runtime's surveys run with no session, and only name files.
		return strings.HasPrefix(name, "realm/hostfs/guard.")
	case "shim/watches.go":
		// Likewise, and it only counts folders.
		return strings.HasPrefix(name, "realm/hostfs/watch.")
	case "shim/internal/gituser/gituser.go", "shim/internal/gituser/habits.go":
		// It parses the user's own config, which lies outside the workspace.
		return strings.HasPrefix(name, "realm/hostfs/gitdir.")
	}
	return false
}

// surfaces returns our packages that a request passes before the dispatcher has
// it. The session, which owns the workspace and the container, is not one.
func (g packageGraph) surfaces() []string {
	found := []string{"realm/shim", "realm/cmd/realmctl"}
	for i := 0; i < len(found); i++ {
		for _, path := range g[found[i]].Imports {
			inner := behindTheDispatcher(path) || slices.Contains([]string{"realm/shim/internal/dispatch", "realm/shim/internal/tools", "realm/shim/internal/session"}, path)
			if strings.HasPrefix(path, "realm/") && !inner && !slices.Contains(found, path) {
				found = append(found, path)
			}
		}
	}
	return found
}

// bypasses lists each use that a package makes of hostfs or the sandbox. It goes
// by types, since a value got from the session needs no import. extra, if set,
// is checked as one more file.
func (g packageGraph) bypasses(t *testing.T, path, extra string) (found []string) {
	set := token.NewFileSet()
	var files []*ast.File
	parse := func(name string, source any) {
		file, err := parser.ParseFile(set, name, source, 0)
		rig.Must(t, err)
		files = append(files, file)
	}
	for _, name := range g[path].GoFiles {
		parse(filepath.Join(g[path].Dir, name), nil)
	}
	if extra != "" {
		parse("extra.go", extra)
	}
	config := types.Config{Importer: importer.ForCompiler(set, "gc", func(path string) (io.ReadCloser, error) { return os.Open(g[path].Export) })}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Uses: map[*ast.Ident]types.Object{}}
	_, err := config.Check(path, set, files, info)
	rig.Must(t, err)
	note := func(at ast.Node, description string) {
		for _, name := range qualifiedName.FindAllStringSubmatch(description, -1) {
			if behindTheDispatcher(name[1]) && !excused(set.Position(at.Pos()).Filename, name[0]) {
				found = append(found, fmt.Sprintf("%s uses %s", set.Position(at.Pos()), name[0]))
			}
		}
	}
	for name, object := range info.Uses {
		if object.Pkg() != nil {
			note(name, object.Pkg().Path()+"."+object.Name())
		}
	}
	for expression, value := range info.Types {
		note(expression, value.Type.String())
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestNothingGoesAroundTheDispatcher(t *testing.T) {
	graph := loadPackageGraph(t)
	surfaces := graph.surfaces()
	if !slices.Contains(surfaces, "realm/shim/client") || !slices.Contains(surfaces, "realm/cmd/realmctl/internal/cli") {
		t.Fatalf("the surfaces are only %v", surfaces)
	}
	for _, path := range surfaces {
		for _, bypass := range graph.bypasses(t, path, "") {
			t.Error(bypass)
		}
	}
	for _, violation := range []string{
		`import "realm/hostfs"; var _, _ = hostfs.Bind("/")`,
		`import "realm/sandbox"; var _ = sandbox.Reap("/")`,
		`func (c *connection) peek() { c.session.Workspace().Find("f") }`,
		`func (c *connection) leak() (any, error) { return c.session.Active(nil) }`,
	} {
		if len(graph.bypasses(t, "realm/shim", "package shim; "+violation)) == 0 {
			t.Errorf("not caught: %s", violation)
		}
	}
}
