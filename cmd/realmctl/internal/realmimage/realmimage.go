// Package realmimage runs realm-image, the program beside realmctl that has the
// libraries for registries. Both are of one version. It shows its
// progress on stderr, and prints one Reply on stdout.
package realmimage

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"realm/cmd/realmctl/internal/devcontainer"
	"realm/internal/imagestore"
	"realm/internal/outside"
	"realm/spec"
)

// Reply has one of its fields.
type Reply struct {
	Value any         `json:"value,omitempty"`
	Error *spec.Error `json:"error,omitempty"`
}

// Run runs `realm-image ARGS`, and decodes the value of its reply. It runs clear
// of what commands can write, since a registry's login may name a helper on PATH.
func Run(ctx context.Context, user outside.Runner, value any, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(filepath.Dir(self), "realm-image"), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = "/", user.Environ(), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.Output()
	reply := Reply{Value: value}
	switch {
	case cmd.Process == nil:
		return spec.Errorf(spec.NotFound, "cannot run %s: %w", cmd.Path, err).WithHint("install it beside realmctl with `make install`")
	case json.Unmarshal(out, &reply) != nil:
		return spec.Errorf(spec.Cancelled, "realm-image ended early: %v", cmd.ProcessState)
	case reply.Error != nil:
		return reply.Error
	}
	return nil
}

// Pull pins a name to the image that it stands for now, or with ifMissing only
// if it has no pin. The state folder must exist.
func Pull(ctx context.Context, user outside.Runner, stateDir, name string, ifMissing bool) (pin imagestore.Pin, err error) {
	path, local := spec.ImagePath(name)
	if ifMissing && local && !trustsEveryReading(user, path) {
		image, err := imagestore.In(stateDir).Open(name)
		if err != nil {
			// A command could have replaced the path with a link to another of the user's images,
			// so only the user's own pull may read it.
			return pin, spec.Errorf(spec.ImageMissing, "the image %s has not been pulled, and lies where commands can write", name).
				WithHint("if it is what you expect, run `realmctl image pull`")
		}
		image.Close()
		return image.Pin, nil
	}
	err = Run(ctx, user, &pin, "pull", "--state-dir", stateDir, "--if-missing="+strconv.FormatBool(ifMissing), "--", name)
	if spec.CodeOf(err) == spec.ImagePullFailed && local && spec.Within(path, devcontainer.BuildsIn(stateDir)) {
		err = spec.Errorf(spec.ImagePullFailed, "the archive of the dev container's build, %s, is gone", path).WithHint("build it again with `realmctl init --devcontainer`")
	}
	return pin, err
}

// trustsEveryReading covers whichever path the pull will find.
func trustsEveryReading(user outside.Runner, name string) bool {
	for path := range imagestore.Readings(name) {
		if !user.Trusts(path) {
			return false
		}
	}
	return true
}
