package setup

import (
	"slices"
	"strings"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/debian"
	"realm/internal/packages"
)

// packageReport is what the packages commands report.
type packageReport struct {
	Wanted   []string           `json:"wanted"`
	Packages []packages.Package `json:"packages"`
	// Added has the names that are new or have a new version, and Removed those that are gone.
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
	// Conflicts are the system's packages that apt would have removed.
	Conflicts []string      `json:"conflicts,omitempty"`
	Sessions  []toldSession `json:"sessions,omitempty"`

	newlyWanted []string
}

// toldSession says whether a live session took a change.
type toldSession struct {
	Fork    string `json:"fork,omitempty"`
	Applied bool   `json:"applied"`
	Reason  string `json:"reason,omitempty"`
	Hint    string `json:"hint,omitempty"`
}

func versionIn(all []packages.Package, name string) string {
	if i := slices.IndexFunc(all, func(p packages.Package) bool { return p.Name == name }); i >= 0 {
		return all[i].Version
	}
	return ""
}

func reportPackages(had, now packages.Record) *packageReport {
	r := &packageReport{Wanted: append([]string{}, now.Wanted...), Packages: append([]packages.Package{}, now.Packages...)}
	r.newlyWanted = slices.DeleteFunc(slices.Clone(now.Wanted), func(name string) bool { return slices.Contains(had.Wanted, name) })
	for _, p := range now.Packages {
		if versionIn(had.Packages, p.Name) != p.Version {
			r.Added = append(r.Added, p.Name)
		}
	}
	for _, p := range had.Packages {
		if versionIn(now.Packages, p.Name) == "" {
			r.Removed = append(r.Removed, p.Name)
		}
	}
	return r
}

func (r *packageReport) describe() {
	added := slices.DeleteFunc(slices.Clone(r.Packages), func(p packages.Package) bool { return !slices.Contains(r.Added, p.Name) })
	for _, p := range added {
		if p.Replaces != "" {
			base.Say("added %s %s, in place of the system's %s", p.Name, p.Version, p.Replaces)
		} else {
			base.Say("added %s %s", p.Name, p.Version)
		}
	}
	for _, name := range r.Removed {
		base.Say("removed %s", name)
	}
	if !r.describeUnneeded(r.newlyWanted) && len(r.Added)+len(r.Removed) == 0 {
		base.Say("no package has changed")
	}
	for _, name := range r.Conflicts {
		base.Say("the system's %s conflicts with these packages; its files stay, unless one of theirs has the same name", name)
	}
	describeGaps(added)
	for _, s := range r.Sessions {
		session := "the live session"
		if s.Fork != "" {
			session = "the session of the fork " + s.Fork
		}
		if s.Applied {
			base.Say("%s has the change", session)
		} else {
			base.Warn(session+" could not take the change: "+s.Reason, s.Hint)
		}
	}
}

func (r *packageReport) describeUnneeded(wanted []string) (some bool) {
	for _, name := range wanted {
		if versionIn(r.Packages, debian.Unversioned(name)) == "" {
			some = true
			base.Say("%s is on the system already, or another package provides it", name)
		}
	}
	return some
}

func (r *packageReport) list() {
	if len(r.Wanted) == 0 {
		base.Say("no package is added; add one with `realmctl packages add NAME`")
		return
	}
	rows := [][]string{{"PACKAGE", "VERSION", "ADDED"}}
	for _, p := range r.Packages {
		how := "by name"
		if len(without(r.Wanted, p.Name)) == len(r.Wanted) {
			how = "as a dependency"
		}
		rows = append(rows, []string{p.Name, p.Version, how})
	}
	if len(rows) > 1 {
		base.Table(rows)
	}
	r.describeUnneeded(r.Wanted)
	describeGaps(r.Packages)
}

// describeGaps says how the packages differ from installed ones.
func describeGaps(all []packages.Package) {
	scripts := false
	for _, p := range all {
		if len(p.Scripts) > 0 {
			about := ""
			if scripts = true; len(p.ScriptsDo) > 0 {
				about = " (" + strings.Join(p.ScriptsDo, ", ") + ")"
			}
			base.Say("%s has maintainer scripts, which were not run: %s%s", p.Name, strings.Join(p.Scripts, ", "), about)
		}
		if len(p.Links) > 0 {
			base.Say("%s: linked its alternatives %s", p.Name, abridge(p.Links))
		}
		for _, what := range p.LeftOut {
			base.Say("%s: left out %s", p.Name, what)
		}
	}
	if scripts {
		base.Say("so the users, services, generated files and any other alternatives that those scripts make are missing; most programs and libraries work without them")
	}
}
