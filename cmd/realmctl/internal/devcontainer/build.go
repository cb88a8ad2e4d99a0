package devcontainer

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"realm/internal/outside"
	"realm/spec"
)

// Build is a Dockerfile to build.
type Build struct {
	// Dockerfile and Context are relative to the workspace, once it is loaded.
	Dockerfile string            `json:"dockerfile"`
	Context    string            `json:"context"`
	Target     string            `json:"target,omitempty"`
	Args       map[string]string `json:"args"`
	// Text is what is shown and what is built, whatever becomes of the file.
	Text string `json:"text"`
}

func (w Workspace) complete(b *Build, dir string) (err error) {
	from := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	text, err := w.read(from(b.Dockerfile))
	if err != nil {
		return err
	}
	b.Text = strings.TrimPrefix(string(text), "\ufeff")
	if b.Dockerfile, err = w.within(from(b.Dockerfile)); err != nil {
		return err
	}
	if b.Context, err = w.within(from(b.Context)); err != nil {
		return err
	}
	if info, err := os.Stat(filepath.Join(w.Root, b.Context)); err != nil || !info.IsDir() {
		return spec.Errorf(spec.NotFound, "the build's context, %.400s, is not a folder", b.Context).WithHint("correct build.context")
	}
	if found := hostReach(b); found != "" {
		return spec.Errorf(spec.PolicyDenied, "the build of %s asks for part of the host: %.200q", b.Dockerfile, found).
			WithHint("if you mean that, build it yourself, and set image in the policy")
	}
	return nil
}

// Engine names the program that would build, which is Podman if the user has both.
func Engine(user outside.Runner) (string, error) {
	for _, name := range []string{"podman", "docker"} {
		if user.Has(name) {
			return name, nil
		}
	}
	return "", spec.Errorf(spec.NotFound, "the dev container has a Dockerfile, and neither Podman nor Docker is installed").
		WithHint("install one of them; or build the image elsewhere, and set image in the policy")
}

// BuildsIn returns the folder in which each workspace's build has one named by
// its key. Its lock lets one process at a time change any.
func BuildsIn(stateDir string) string { return filepath.Join(stateDir, "devcontainers") }

// Builder builds one workspace's Dockerfile.
type Builder struct {
	Workspace
	User   outside.Runner
	Engine string
	// Scratch is an empty folder out of the commands' reach.
	Scratch string
	// Output gets the engine's, which may hold anything.
	Output io.Writer
}

// Build saves the image as a Docker archive, and returns the credentials that it kept from the build.
func (b Builder) Build(ctx context.Context, build *Build, archive string) (leftOut []string, err error) {
	// The name is fixed, since Podman runs the host's C preprocessor on one that ends in .in.
	dockerfile, folder, idFile, saved := b.Scratch+"/Dockerfile", b.Scratch+"/context", b.Scratch+"/id", b.Scratch+"/image.tar"
	if err := errors.Join(os.WriteFile(dockerfile, []byte(build.Text), 0o600), os.Mkdir(folder, 0o755)); err != nil {
		return nil, err
	}
	if regexp.MustCompile(`(?im)^\s*(?:COPY|ADD)\b|--mount`).MatchString(build.Text) {
		c := copier{Workspace: b.Workspace}
		if err := c.copy(build.Context, folder); err != nil {
			return nil, err
		}
		leftOut = c.leftOut
	}
	args := []string{"build", "--file=" + dockerfile, "--iidfile=" + idFile}
	if build.Target != "" {
		args = append(args, "--target="+build.Target)
	}
	for _, name := range slices.Sorted(maps.Keys(build.Args)) {
		args = append(args, "--build-arg="+name+"="+build.Args[name])
	}
	if b.Engine == "podman" && b.proxyHasLogin() {
		args = append(args, "--http-proxy=false")
	}
	if err := b.run(ctx, append(args, folder)...); err != nil {
		return leftOut, err
	}
	id, err := os.ReadFile(idFile)
	if err != nil {
		return leftOut, err
	}
	if err := b.run(ctx, "save", "--output="+saved, strings.TrimSpace(string(id))); err != nil {
		return leftOut, err
	}
	return leftOut, os.Rename(saved, archive)
}

// proxyHasLogin reports whether the variables that Podman hands to each RUN hold a password.
func (b Builder) proxyHasLogin() bool {
	return slices.ContainsFunc([]string{"http_proxy", "https_proxy", "ftp_proxy"}, func(name string) bool {
		return strings.Contains(b.User.Getenv(name)+b.User.Getenv(strings.ToUpper(name)), "@")
	})
}

func (b Builder) run(ctx context.Context, args ...string) error {
	cmd, err := b.User.Command(ctx, append([]string{b.Engine}, args...))
	if err == nil {
		cmd.Stdout, cmd.Stderr = b.Output, b.Output
		err = cmd.Run()
	}
	if err != nil {
		return spec.Errorf(spec.ImagePullFailed, "%s %s failed: %w", b.Engine, args[0], err).WithHint("its output is above; the policy was not changed")
	}
	return nil
}
