package debian

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"realm/internal/outside"
	"realm/internal/packages"
	"realm/spec"
)

// maxPackages is several times a whole desktop's.
const maxPackages = 5000

// noHooks is read after the host's configuration, whose hooks update the host's own caches.
const noHooks = "#clear APT::Update;\n#clear APT::Install;\n#clear AptCli::Hooks;\n#clear DPkg;\n"

// apt runs the host's apt-get with the host's sources, keys and proxies, and
// with every folder that it writes moved into dir.
type apt struct {
	runner outside.Runner
	dir    string
	// status is dpkg's list of what the system has.
	status string
	// progress gets what apt says.
	progress io.Writer
}

// archive is a package that apt has chosen.
type archive struct {
	packages.Package
	// file is the name that apt downloads it under.
	file string
}

func (a apt) prepare() error {
	if !a.runner.Has("apt-get") || !a.runner.Has("dpkg-deb") {
		return spec.Errorf(spec.NotFound, "adding packages takes apt-get and dpkg-deb, and this host lacks them").
			WithHint("install the package with the host's own package manager, which the sandbox then has too; or set image in the policy to one that has it")
	}
	if file := a.runner.Getenv("APT_CONFIG"); file != "" && !a.runner.Trusts(file) {
		return spec.Errorf(spec.PolicyDenied, "APT_CONFIG names %s, which is relative or lies where commands can write", file).WithHint("unset it, or move the file")
	}
	return errors.Join(
		os.MkdirAll(a.dir+"/lists/partial", 0o700), os.MkdirAll(a.dir+"/archives/partial", 0o700),
		os.WriteFile(a.dir+"/apt.conf", []byte(noHooks), 0o600),
	)
}

// run starts apt-get in the folder cwd. An error has apt's own reasons.
func (a apt) run(ctx context.Context, cwd string, stdout io.Writer, args ...string) error {
	argv := []string{"apt-get", "-q", "-c", a.dir + "/apt.conf"}
	for _, option := range []string{
		"Dir::State=" + a.dir, "Dir::State::lists=" + a.dir + "/lists", "Dir::State::extended_states=" + a.dir + "/extended_states",
		"Dir::State::status=" + a.status, "Dir::Log=" + a.dir, "Dir::Log::Planner=", "Dir::Log::Solver=",
		"Dir::Cache=" + a.dir, "Dir::Cache::archives=" + a.dir + "/archives", "Dir::Cache::pkgcache=" + a.dir + "/pkgcache.bin", "Dir::Cache::srcpkgcache=",
		"Debug::NoLocking=true", "Acquire::Languages=none",
		// Otherwise a misspelt name with a dot or a plus is taken for a regular expression.
		"APT::Cmd::Pattern-Only=true",
		// For root, apt would try its own user, who cannot enter the state folder, and warn at each step.
		"APT::Sandbox::User=root",
	} {
		argv = append(argv, "-o", option)
	}
	cmd, err := a.runner.Command(ctx, append(argv, args...))
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = cwd, append(cmd.Env, "LC_ALL=C"), stdout, &stderr
	if err = cmd.Run(); err != nil && stderr.Len() > 0 {
		return errors.New(strings.Join(strings.Fields(stderr.String()), " "))
	}
	_, _ = a.progress.Write(stderr.Bytes())
	return err
}

// update goes on after a failure: one broken source does not make the others
// useless, and apt keeps no list that it could not verify.
func (a apt) update(ctx context.Context) {
	if err := a.run(ctx, "/", a.progress, "update"); err != nil {
		_, _ = io.WriteString(a.progress, err.Error()+"\n")
	}
}

// resolve returns what the system lacks of wanted and its dependencies, and the
// system's packages that conflict with those.
func (a apt) resolve(ctx context.Context, wanted []string) (chosen []archive, conflicts []string, err error) {
	args := []string{"install", "--simulate", "--no-install-recommends"}
	if !slices.ContainsFunc(wanted, func(name string) bool { return strings.Contains(name, "=") }) {
		args = append(args, "--no-upgrade")
	}
	var out bytes.Buffer
	if err := a.run(ctx, "/", &out, append(args, wanted...)...); err != nil {
		// The unmet dependencies and a virtual package's providers are on stdout.
		_, _ = a.progress.Write(out.Bytes())
		return nil, nil, spec.Errorf(spec.NotFound, "apt cannot provide %s: %.1000s", strings.Join(wanted, " "), err.Error()).
			WithHint("check the names with `apt-cache search WORD`; the workspace's packages are as they were")
	}
	return readPlan(out.String())
}

// readPlan reads lines such as "Inst jq [1.5] (1.6-2 Debian:12/stable [amd64])" and "Remv jaq [1.0]".
func readPlan(plan string) (chosen []archive, conflicts []string, err error) {
	install := regexp.MustCompile(`^Inst (([a-z0-9][\w.+-]*)(?::[\w-]+)?) (?:\[(\S+)\] )?\(([\w.+:~-]+) .*?\[([\w-]+)\]\)`)
	escape := strings.NewReplacer(":", "%3a", "_", "%5f").Replace
	for line := range strings.Lines(plan) {
		if m := install.FindStringSubmatch(line); m != nil {
			chosen = append(chosen, archive{packages.Package{Name: m[1], Version: m[4], Replaces: m[3]}, escape(m[2]) + "_" + escape(m[4]) + "_" + m[5] + ".deb"})
		} else if words := strings.Fields(line); len(words) > 1 && words[0] == "Remv" {
			conflicts = append(conflicts, words[1])
		} else if len(words) > 1 && words[0] == "Inst" {
			return nil, nil, spec.Errorf(spec.SchemaInvalid, "cannot understand apt's choice of %.200q", line).WithHint("leave that package out")
		}
	}
	if len(chosen) > maxPackages {
		return nil, nil, spec.Errorf(spec.LimitExceeded, "that takes %d packages, and the limit is %d", len(chosen), maxPackages).WithHint("add fewer, or use an image")
	}
	return chosen, conflicts, nil
}

// download brings into dir those that it lacks. A file gets there only once apt has verified it.
func (a apt) download(ctx context.Context, chosen []archive, dir string) error {
	missing := slices.DeleteFunc(slices.Clone(chosen), func(c archive) bool {
		_, err := os.Stat(filepath.Join(dir, c.file))
		return err == nil
	})
	if len(missing) == 0 {
		return nil
	}
	partial, args := filepath.Join(dir, "partial"), []string{"download"}
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	for _, c := range missing {
		args = append(args, c.Name+"="+c.Version)
	}
	if err := a.run(ctx, partial, a.progress, args...); err != nil {
		return spec.Errorf(spec.IOFailed, "apt cannot download or verify the packages: %.1000s", err.Error()).
			WithHint("check the network and the host's apt sources; the workspace's packages are as they were")
	}
	for _, c := range missing {
		if err := os.Rename(filepath.Join(partial, c.file), filepath.Join(dir, c.file)); err != nil {
			return err
		}
	}
	return nil
}
