// Package debian fills a workspace's store of packages. The host's apt chooses,
// verifies and downloads them, and is trusted. What they hold is not, and none
// of it is run here.
package debian

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"realm/cmd/realmctl/internal/unpack"
	"realm/internal/outside"
	"realm/internal/packages"
	"realm/spec"
)

// maxStatusBytes is ten times dpkg's list on a full desktop.
const maxStatusBytes = 64 << 20

// Installer works on one workspace's store, whose lock its user holds.
type Installer struct {
	Store     packages.Store
	Workspace string
	Policy    *spec.Policy
	// Root is the folder of the system that the workspace's sessions run on.
	Root string
	// Progress gets apt's own words, which may hold anything.
	Progress io.Writer
}

// CheckName refuses what must not reach apt's command line.
func CheckName(name string) error {
	if !packages.IsName(name) {
		return spec.Errorf(spec.SchemaInvalid, "%.80q is not the name of a Debian package", name).WithHint("name it as in jq, libpq-dev or jq=1.6-2.1")
	}
	return nil
}

// Unversioned returns a name without its =VERSION.
func Unversioned(name string) string {
	name, _, _ = strings.Cut(name, "=")
	return name
}

// Set makes the store hold wanted and their dependencies, or leaves it as it
// was. With update, or if they lack a package, it first fetches apt's lists. It
// returns the system's packages that apt would have removed.
func (in Installer) Set(ctx context.Context, wanted []string, update bool) (r packages.Record, conflicts []string, err error) {
	// This also deletes a layer that failed half way. What is left, the next change deletes.
	defer func() { _ = in.Store.Collect() }()
	r = packages.Record{Workspace: in.Workspace, Wanted: wanted}
	var chosen []archive
	if len(wanted) > 0 {
		a := apt{runner: outside.For(in.Workspace, in.Policy), dir: in.Store.Shared(), progress: in.Progress}
		if err := a.prepare(); err != nil {
			return r, nil, err
		}
		if r.System, a.status, err = in.describeSystem(a); err != nil {
			return r, nil, err
		}
		// All workspaces share the lists, which may be gone or be those of other sources.
		if !update {
			quiet := a
			quiet.progress = io.Discard
			chosen, conflicts, err = quiet.resolve(ctx, wanted)
		}
		if update || err != nil {
			a.update(ctx)
			if chosen, conflicts, err = a.resolve(ctx, wanted); err != nil {
				return r, nil, err
			}
		}
		if err := errors.Join(os.MkdirAll(in.Store.Layers(), 0o700), os.MkdirAll(in.Store.Archives(), 0o700)); err != nil {
			return r, nil, err
		}
		if err := a.download(ctx, chosen, in.Store.Archives()); err != nil {
			return r, nil, err
		}
		if r.Layer, r.Packages, err = in.unpack(ctx, a.runner, chosen); err != nil {
			return r, nil, err
		}
	}
	if err := in.Store.Write(r); err != nil {
		return r, nil, err
	}
	entries, _ := os.ReadDir(in.Store.Archives())
	for _, entry := range entries {
		if !slices.ContainsFunc(chosen, func(c archive) bool { return c.file == entry.Name() }) {
			_ = os.RemoveAll(filepath.Join(in.Store.Archives(), entry.Name()))
		}
	}
	return r, conflicts, nil
}

// describeSystem also returns the path of dpkg's list of the system's packages.
// Of another system than the host's, apt sees that list alone: its sources and
// its configuration could make apt reach any address and run any program.
func (in Installer) describeSystem(a apt) (system packages.System, status string, err error) {
	const database = "/var/lib/dpkg/status"
	system = packages.SystemOf(in.Policy, in.Root)
	if in.Root == "/" {
		return system, database, nil
	}
	list, err := packages.ReadIn(in.Root, database, maxStatusBytes)
	if err != nil {
		return system, "", spec.Errorf(spec.PolicyDenied, "%s is not a system of Debian packages: %w", system, err).WithHint("build what you need into the image")
	}
	if host := packages.SystemOf(&spec.Policy{}, "/"); host.Release != system.Release && a.runner.Getenv("APT_CONFIG") == "" {
		return system, "", spec.Errorf(spec.PolicyDenied, "the sandbox runs on %s, and apt's sources are those of %s", system, host).
			WithHint("build the packages into the image, or set APT_CONFIG to a file that names sources for its release")
	}
	// apt knows its cache to be stale by the list's name, size and time, which a new copy changes.
	status = a.dir + "/status"
	return system, status, errors.Join(os.RemoveAll(a.dir+"/pkgcache.bin"), os.WriteFile(status, list, 0o600))
}

// unpack makes a new layer, and returns its name.
func (in Installer) unpack(ctx context.Context, runner outside.Runner, chosen []archive) (name string, all []packages.Package, err error) {
	if len(chosen) == 0 {
		return "", nil, nil
	}
	dir, err := os.MkdirTemp(in.Store.Layers(), "")
	if err != nil {
		return "", nil, err
	}
	l, err := openLayer(dir, in.Root, limits)
	if err != nil {
		return "", nil, err
	}
	defer l.tree.Close()
	fmt.Fprintf(in.Progress, "Unpacking (%d)...\n", len(chosen))
	slices.SortFunc(chosen, func(a, b archive) int { return strings.Compare(a.Name, b.Name) })
	all = make([]packages.Package, len(chosen))
	var alternatives []alternative
	for i, c := range chosen {
		all[i] = c.Package
		file, p := filepath.Join(in.Store.Archives(), c.file), &all[i]
		err := readPart(ctx, runner, "--ctrl-tarfile", file, func(r io.Reader) error {
			found, err := readScripts(r, p)
			alternatives = append(alternatives, found...)
			return err
		})
		if err == nil {
			err = readPart(ctx, runner, "--fsys-tarfile", file, func(r io.Reader) error { return l.extract(r, p) })
		}
		if err != nil {
			// A repository that mends the package may keep its version.
			_ = os.Remove(file)
			return "", nil, unpackFailure(c.Name, err)
		}
	}
	l.linkAlternatives(alternatives)
	l.linkLibraries()
	return filepath.Base(dir), all, nil
}

func unpackFailure(name string, err error) error {
	code, next := spec.Classify(err, spec.IOFailed).Code, "leave it out"
	switch {
	case errors.Is(err, unpack.ErrLimit):
		code = spec.LimitExceeded
	case errors.Is(err, unpack.ErrEscape):
		code = spec.PathEscape
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		code, next = spec.StateUnusable, "free some space for the state folder, such as with `realmctl prune`"
	}
	return spec.Errorf(code, "cannot unpack %s: %s", name, spec.Classify(err, code).Reason).WithHint("%s; the workspace's packages are as they were", next)
}

// readPart has dpkg-deb decompress one of a package's two tar files.
func readPart(ctx context.Context, runner outside.Runner, flag, file string, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd, err := runner.Command(ctx, []string{"dpkg-deb", flag, file})
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err = read(out); err == nil {
		// Only padding follows a tar file's end, and the decompressor checks its sum after that.
		_, _ = io.CopyN(io.Discard, out, 1<<20)
	}
	out.Close()
	if waitErr := cmd.Wait(); err == nil && waitErr != nil {
		return fmt.Errorf("%w: %.300s", waitErr, strings.TrimSpace(stderr.String()))
	}
	return err
}
