package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"realmctl": func() { os.Exit(Main(os.Args[1:])) }})
}

// TestScripts runs testdata/*.txtar, each as a new user in the folder ~/app.
// PATH has no realm-shim, so they reach only what needs no session.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Cd = filepath.Join(env.WorkDir, "app")
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("POLICY", filepath.Join(env.WorkDir, ".config/realm/policy.json"))
			env.Setenv("PATH", filepath.SplitList(env.Getenv("PATH"))[0])
			// The race detector would wait a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return os.MkdirAll(env.Cd, 0o755)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits is `exits STATUS PROGRAM ARGS...`, where `! exec` would take any failure.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want status %s, got %v", args[0], err)
	}
}

func TestEveryCommandIsInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range Root().Commands() {
		if name := "`" + c.Name(); !strings.Contains(string(page), name+"`") && !strings.Contains(string(page), name+" ") {
			t.Errorf("docs/cli.md does not name %s", c.Name())
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(c *cobra.Command) {
		if c.Short == "" || c.Example == "" && !c.HasSubCommands() {
			t.Errorf("%s lacks a summary or an example", c.CommandPath())
		}
		for _, child := range c.Commands() {
			check(child)
		}
	}
	check(Root())
}
