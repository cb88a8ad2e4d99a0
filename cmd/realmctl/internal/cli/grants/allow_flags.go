package grants

import (
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/spec"
)

// grantFlags name the same things to allow and to revoke.
type grantFlags struct {
	hostPorts            []int
	mounts, git          []string
	sign, packages, save bool
	// These are allow's alone.
	private, writable bool
	push              []string
}

func (f *grantFlags) register(c *cobra.Command, saveUsage string) {
	flags := c.Flags()
	flags.IntSliceVar(&f.hostPorts, "host-port", nil, "this machine's localhost `port`, at the same address inside")
	flags.StringArrayVar(&f.mounts, "mount", nil, "a host file or folder, at the same `path` inside")
	flags.StringArrayVar(&f.git, "git", nil, "fetch and push at `host`[:port] with your credential helper or ssh agent")
	flags.BoolVar(&f.sign, "sign", false, "sign commits with your SSH or GPG key")
	flags.BoolVar(&f.packages, "packages", false, "the registries that your package managers are set up for")
	flags.BoolVar(&f.save, "save", false, saveUsage)
}

// names reports whether the command line names any grant.
func (f *grantFlags) names(args []string) bool {
	return len(args)+len(f.hostPorts)+len(f.mounts)+len(f.git) > 0 || f.sign || f.packages
}

func (f *grantFlags) checkUsage(args []string) error {
	switch {
	case len(f.push) > 0 && len(f.git) == 0:
		return base.UsageError("--push needs --git HOST")
	case f.writable && len(f.mounts) == 0:
		return base.UsageError("--writable needs --mount PATH")
	case f.private && f.names(args) && len(args)+len(f.git) == 0 && !f.packages:
		return base.UsageError("--private needs a HOST:PORT, --git or --packages")
	}
	return nil
}

// parse returns all that the command line names but --packages.
func (f *grantFlags) parse(args []string) (spec.Grants, error) {
	g := spec.Grants{HostPorts: f.hostPorts, Sign: f.sign}
	for _, arg := range args {
		entry, err := spec.ParseEgressEntry(arg)
		if err != nil {
			return g, err
		}
		entry.Private = f.private
		g.EgressAllow = append(g.EgressAllow, entry)
	}
	for _, port := range f.hostPorts {
		if port < 1 || port > 65535 {
			return g, spec.Errorf(spec.SchemaInvalid, "--host-port must be from 1 to 65535, not %d", port)
		} else if port == spec.ProxyPort {
			return g, spec.Errorf(spec.PolicyDenied, "port %d is the proxy's inside", port).WithHint("move that service to another port")
		}
	}
	for _, host := range f.git {
		grant, err := spec.ParseGitGrant(host, f.push)
		if err != nil {
			return g, err
		}
		grant.Private = f.private
		g.Git = append(g.Git, grant)
	}
	for _, path := range f.mounts {
		source, err := mountPath(path)
		if err != nil {
			return g, err
		}
		mount := spec.Mount{Source: source, Writable: f.writable}
		if (spec.Grants{Mounts: []spec.Mount{mount}}).Check() != nil {
			return g, spec.Errorf(spec.PolicyDenied, "a mount of %s would cover a folder that the sandbox itself provides", source).WithHint("name a narrower folder")
		}
		g.Mounts = append(g.Mounts, mount)
	}
	return g, nil
}

// mountPath also takes the ~ that a shell leaves alone in --mount=~/data.
func mountPath(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = os.Getenv("HOME") + path[1:]
	}
	absolute, err := filepath.Abs(path)
	if path == "" || err != nil || !utf8.ValidString(absolute) {
		return "", spec.Errorf(spec.SchemaInvalid, "--mount %.300q is not a path that a policy could name", path).WithHint("give the path of a file or folder, in UTF-8")
	}
	return absolute, nil
}

func checkSources(mounts []spec.Mount) error {
	for _, m := range mounts {
		if _, err := os.Stat(m.Source); err != nil {
			return spec.Errorf(spec.NotFound, "cannot mount it: %w", err).WithHint("name a file or folder that exists")
		}
	}
	return nil
}
