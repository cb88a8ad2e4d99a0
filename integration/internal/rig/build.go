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
	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = os.RemoveAll(Bin)
	os.Exit(code)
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
