package tools

import (
	"cmp"
	"context"
	"strings"

	"realm/internal/cause"
	"realm/internal/hint"
	"realm/spec"
)

func reloadPackages(context.Context, *request, *nothing) (action, error) {
	return action{Durable: true, Run: func(ctx context.Context, a *admitted) (any, error) {
		return nothing{}, a.Session.ReloadPackages(ctx)
	}}, nil
}

// installNotices answer a failure of apt or sudo.
func installNotices(clues cause.Clues) []spec.Notice {
	var words []string
	for _, name := range clues.Packages {
		words = append(words, hint.Word(name))
	}
	advice := "the user can run `realmctl packages add " + cmp.Or(strings.Join(words, " "), "NAME") + "`"
	switch {
	case clues.Apt:
		return []spec.Notice{{Kind: "packages", Message: "apt cannot install in the sandbox, whose system is read-only", Hint: advice}}
	case clues.Sudo:
		return []spec.Notice{{Kind: "packages", Message: "the sandbox has no root to become", Hint: "run it without sudo; for a Debian package, " + advice}}
	}
	return nil
}
