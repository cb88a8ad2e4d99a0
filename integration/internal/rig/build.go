package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Main sets these.
var (
	// Repo is the checkout.
	Repo string
	// Bin holds the built programs where any user can run them.
	Bin string
)

// Main builds the programs, runs the tests and exits.
func Main(m *testing.M) {
	// This is the test program started again, by AsOrdinary.
	if Bin = os.Getenv(builtVariable); Bin != "" {
		os.Exit(m.Run())
	}
	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = os.RemoveAll(Bin)
	os.Exit(code)
}

// Peers returns a folder of integration/peers, and fails the test if its npm packages are not installed.
func Peers(t testing.TB, name string) string {
	t.Helper()
	dir := Repo + "/integration/peers/" + name
	if _, err := os.Stat(dir + "/node_modules"); err != nil {
		t.Fatalf("%v: run `hack/setup.sh test` in this checkout, or `hack/setup.sh long` for the long tests", err)
	}
	return dir
}

const builtVariable = "REALM_TEST_BUILT"

// AsOrdinary has root run the calling benchmark as an ordinary user too, in a
// process of its own. It is for one that is itself the session's client.
func AsOrdinary(b *testing.B) {
	if os.Geteuid() != 0 {
		return
	}
	r := New(b, OrdinaryID)
	self, err := os.Executable()
	Must(b, err)
	Must(b, exec.Command("install", self, r.Base+"/tests").Run())
	fmt.Print(r.Host(builtVariable+`="$1" "$2" -test.run '^$' -test.bench "^$3\$" -test.benchtime 1x`, Bin, r.Base+"/tests", b.Name()).OK().Stdout)
}

func build() error {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("find the checkout: %w", err)
	}
	Repo = filepath.Dir(strings.TrimSpace(string(module)))
	if Bin, err = os.MkdirTemp("", "realm-bin-"); err != nil {
		return err
	}
	script := exec.Command("sh", "-c", `make -s build && cp bin/* "$0" && chmod -R a+rX "$0"`, Bin)
	script.Dir = Repo
	if out, err := script.CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, out)
	}
	return nil
}

// Count picks the number of trials: long under `make test-long`.
func Count(short, long int) int {
	if os.Getenv("REALM_LONG") != "" {
		return long
	}
	return short
}
