package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"realm/hostfs/guard"
	"realm/internal/cause"
	"realm/internal/dotenv"
	"realm/internal/hint"
	"realm/sandbox"
	"realm/shim/internal/session"
	"realm/spec"
)

// This file says which of Realm's limits a failed command has met. A command
// chooses its own output, and so could use the notices to ask about the host.
// Those about paths therefore go by the name alone. One notice does look at the
// host, and tells a command whether a program of some name is on the user's PATH.

// maxCauses keeps a long list of errors from burying the command's own.
const maxCauses = 3

func (g *agents) whyFailed(_ context.Context, a *admitted, clues *cause.Clues) (any, error) {
	if g.of(a.Client) != nil {
		// When an agent exits, its last screen shows errors of the commands that it ran, not its own.
		return &cause.Answer{}, nil
	}
	return &cause.Answer{Notices: causes(a.Session, *clues)}, nil
}

// explain is for a failed command whose output the shim has.
func (w *work) explain(notices []spec.Notice, outputs ...string) []spec.Notice {
	tail := ""
	for _, output := range outputs {
		tail += cause.End(output)
	}
	return cause.Order(causes(w.Session, cause.Read(tail).In(w.command)), notices, tail)
}

func causes(s *session.Session, clues cause.Clues) (notices []spec.Notice) {
	add := func(kind, next, format string, args ...any) {
		if n := (spec.Notice{Kind: kind, Message: validText(fmt.Sprintf(format, args...)), Hint: validText(next)}); !slices.Contains(notices, n) {
			notices = append(notices, n)
		}
	}
	notices = installNotices(clues)
	for _, name := range clues.Denied {
		if path, rule := s.Paths().HiddenAs(name); path != "" {
			add(guard.KindCredential, fmt.Sprintf("the user can see what would change that with `realmctl why %s`", hint.Path(path)), "%q is hidden from commands (rule: %s)", path, rule)
		}
	}
	for _, name := range clues.Programs {
		if path, err := exec.LookPath(name); err == nil && !strings.Contains(name, "/") && s.Snapshot().Image != nil {
			add("toolchain", "the user can add it to the image that the policy names", "%q is on the user's PATH, but not in the image", name)
		} else if err == nil && !strings.Contains(name, "/") && isOutside(s, path) {
			add("toolchain", "the user can grant it with `realmctl init --toolchains`", "%q is on the user's PATH, but not in the sandbox", name)
		}
	}
	for _, path := range clues.Missing {
		if rest, inHome := strings.CutPrefix(path, spec.Home+"/."); inHome && !strings.HasPrefix(rest, "cache") {
			add("outside", "the user can show a file there with mounts in the policy", "%q is in the sandbox's own home, which has none of the user's files", path)
		} else if isOutside(s, path) {
			add("outside", "if it is needed, the user can run `realmctl allow --mount PATH`", "%q is outside the workspace and the mounts", path)
		}
	}
	for _, path := range clues.ReadOnly {
		if filepath.IsAbs(path) && !spec.Within(path, s.Origin) {
			add("outside", "write to the workspace, /tmp or $HOME; or the user can run `realmctl allow --mount PATH --writable`", "%q is read-only in the sandbox", path)
		}
	}
	for _, port := range clues.Ports {
		if !slices.Contains(s.Policy().HostPorts, port) {
			add("hostPort", fmt.Sprintf("if its server runs outside, the user can run `realmctl allow --host-port %d`", port), "nothing listens on port %d of the sandbox's own localhost", port)
		}
	}
	return notices[:min(len(notices), maxCauses)]
}

// isOutside goes by the name alone. It knows the folders where users keep
// things, since any text that starts with a slash, such as a route, looks like a path.
func isOutside(s *session.Session, path string) bool {
	within := func(dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return len(dir) > 1 && spec.Within(filepath.Clean(path), dir) })
	}
	home := os.Getenv("HOME")
	if rest, ok := strings.CutPrefix(path, home+"/"); ok {
		path = spec.Resolve(home) + "/" + rest
	}
	return within(spec.Resolve(home), filepath.Dir(s.Origin), "/home", "/root", "/opt", "/srv", "/mnt", "/media", "/data", "/var", "/etc", "/snap", "/nix", "/run") &&
		!within(spec.Home) && s.Paths().Locate(filepath.Clean(path)) == ""
}

// standInNotices name the stand-ins that were read before a failure, which a program seldom blames itself.
func (w *work) standInNotices(exit sandbox.Exit) (notices []spec.Notice) {
	// A search reads every file, stand-ins included, and exits with 1 when it finds nothing.
	// That is no failure to explain.
	searches := func(word string) bool { return slices.Contains([]string{"grep", "egrep", "rg", "ag", "diff"}, word) }
	if exit.Code == 0 || len(exit.StandIns) == 0 || exit.Code == 1 && slices.ContainsFunc(strings.Fields(strings.Join(w.command, " ")), searches) {
		return nil
	}
	files := w.Session.Paths().StandIns()
	for _, path := range exit.StandIns {
		file := files[path]
		if file == nil {
			continue
		}
		if names := file.Names(dotenv.Replaced); len(names) > 0 && len(notices) < maxCauses {
			shown := strings.TrimPrefix(path, w.Session.Root+"/")
			notices = append(notices, spec.Notice{
				Kind: cause.KindStandIn, Message: fmt.Sprintf("%q was read, and has stand-ins for %.200s", validText(shown), strings.Join(names, ", ")),
				Hint: fmt.Sprintf("if one is needed, the user can see how to pass or lend it with `realmctl why %s`", hint.Path(shown)),
			})
		}
	}
	return notices
}
