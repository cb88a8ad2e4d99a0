package transplant

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"realm/spec"
)

// lentDir holds the libraries that an image with a C library of its own lacks.
const lentDir = spec.HostDir + "/.libraries"

// alsoLent are what a program's native add-ons and helpers expect beside glibc.
var alsoLent = []string{"libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1", "libgcc_s.so.1", "libstdc++.so.6"}

// libraries returns the paths by which the host finds a program's loader and
// libraries. A static program has none.
func (p *planner) libraries(ctx context.Context, program string) (paths []string) {
	// ldd runs the loader that the program names.
	if !p.Outside.Trusts(program) {
		return nil
	}
	listed, _ := p.Outside.Run(ctx, []string{"ldd", program}, nil)
	for _, match := range regexp.MustCompile(`(?m)^\s*(?:\S+ => )?(/.*) \(0x`).FindAllSubmatch(listed, -1) {
		paths = append(paths, filepath.Clean(string(match[1])))
	}
	return paths
}

func isLoader(path string) bool { return strings.HasPrefix(filepath.Base(path), "ld-") }

// link plans what a program needs of these libraries.
func (p *planner) link(needs []string) error {
	loader := slices.IndexFunc(needs, func(path string) bool { return isLoader(path) && isSystem(path) })
	if loader < 0 {
		return nil
	}
	// The others came with the program, which finds them beside itself.
	system := slices.DeleteFunc(slices.Clone(needs), func(path string) bool { return !isSystem(path) })
	if p.holds(needs[loader]) {
		p.lendMissing(system)
		return nil
	}
	return p.lendAll(system)
}

// lendMissing is for an image of the host's C library. The two copies cannot be
// mixed, so the program runs on the image's.
func (p *planner) lendMissing(needs []string) {
	dirs := append(filepath.SplitList(p.Site.Env["LD_LIBRARY_PATH"]), "/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib")
	for _, machine := range []string{"x86_64", "aarch64"} {
		dirs = append(dirs, "/lib/"+machine+"-linux-gnu", "/usr/lib/"+machine+"-linux-gnu")
	}
	for _, path := range needs {
		name := filepath.Base(path)
		if !slices.ContainsFunc(dirs, func(dir string) bool { return p.holds(filepath.Join(dir, name)) }) {
			p.lend(path, filepath.Join(lentDir, name))
			p.Plan.Env["LD_LIBRARY_PATH"] = strings.TrimPrefix(p.Site.Env["LD_LIBRARY_PATH"]+":"+lentDir, ":")
		}
	}
}

// lendAll is for an image of another C library, or of none. The host's goes to
// its own paths, where musl does not look, as it would in LD_LIBRARY_PATH.
func (p *planner) lendAll(needs []string) error {
	if libc := slices.IndexFunc(needs, func(path string) bool { return filepath.Base(path) == "libc.so.6" }); libc >= 0 {
		for _, name := range alsoLent {
			path := filepath.Join(filepath.Dir(needs[libc]), name)
			if _, err := os.Stat(path); err == nil && !slices.Contains(needs, path) {
				needs = append(needs, path)
			}
		}
	}
	for _, path := range needs {
		target := filepath.Join(p.resolve(filepath.Dir(path)), filepath.Base(path))
		if !p.lent(target) && !p.Vacant(target) {
			return spec.Errorf(spec.NotFound, "the agent needs the host's %s, and the image leaves no room for it at that path", path).
				WithHint("use an image with the same C library as the host, or install a static build of the agent")
		}
		p.lend(path, target)
	}
	return nil
}

func (p *planner) lent(target string) bool {
	return slices.ContainsFunc(p.Site.Mounts, func(m spec.Mount) bool { return m.Inside() == target })
}

func (p *planner) lend(path, target string) {
	if !p.lent(target) {
		p.Plan.Mounts = append(p.Plan.Mounts, spec.Mount{Source: path, Target: target})
	}
}
