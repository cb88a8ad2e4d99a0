package setup

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/internal/hint"
)

// describePlan shows the plan before the user is asked. What will be taken is shown in
// full and last, so that it is on the screen with the question.
func (d *adoption) describePlan() {
	p := d.Plan
	base.Say("read %s", p.File)
	if len(p.Ignored) > 0 {
		base.Say("ignored:")
	}
	for _, i := range p.Ignored {
		base.Say("  %.200s: %.300s", i.Key, i.Why)
	}
	base.Say("to take:")
	switch b := p.Build; {
	case b != nil:
		base.Say("  image: built from %s, which says", b.Dockerfile)
		for line := range strings.Lines(b.Text) {
			base.Say("    | %s", strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", " "))
		}
		for _, name := range slices.Sorted(maps.Keys(b.Args)) {
			base.Say("    with %s=%s", name, b.Args[name])
		}
		if b.Target != "" {
			base.Say("    up to the stage %s", b.Target)
		}
		base.Say("    %s builds it OUTSIDE the sandbox, with the network and a copy of %s that has no credentials", d.Engine, hint.Path(d.target.Workspace+strings.TrimSuffix("/"+b.Context, "/.")))
	case p.Image != "":
		base.Say("  image: %s, pulled with your login for its registry", p.Image)
	default:
		base.Say("  no image: commands still run on %s", cmp.Or(d.policy.Image, d.policy.Rootfs, "the host's system"))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		base.Say("  variable: %s=%s", name, p.Env[name])
	}
	for _, port := range p.Ports {
		base.Say("  port: %d, shown at 127.0.0.1:%d until the session ends", port.Port, port.HostPort)
	}
	for _, c := range p.Commands {
		words := make([]string, len(c.Argv))
		for i, word := range c.Argv {
			words[i] = hint.Word(word)
		}
		if len(c.Argv) == 3 && c.Argv[0] == "/bin/sh" && c.Argv[1] == "-c" {
			words = c.Argv[2:]
		}
		base.Say("  run inside, as %s: %s", c.Key, strings.Join(words, " "))
	}
	if c, err := d.target.Connect(); err == nil {
		c.Close()
		base.Say("the live session reloads the policy; if the image differs from its own, it ends with its commands")
	}
}
