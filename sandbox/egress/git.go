package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"realm/sandbox/egress/internal/gitwire"
	"realm/spec"
)

// limitsPushes reports whether every grant for the host names refs.
func (r rule) limitsPushes() bool {
	return len(r.git) > 0 && !slices.ContainsFunc(r.git, func(g spec.GitGrant) bool { return len(g.Push) == 0 })
}

// objection returns why the rule refuses one change of a ref, or nothing.
func (r rule) objection(c gitwire.Command) string {
	var globs []string
	for _, g := range r.git {
		globs = append(globs, g.Push...)
	}
	switch {
	case !r.limitsPushes():
	case c.Deletes:
		return "a ref may not be deleted"
	case !slices.ContainsFunc(r.git, func(g spec.GitGrant) bool { return g.AllowsRef(c.UnsafeRef) }):
		return "only " + strings.Join(globs, ", ") + " may be pushed"
	}
	return ""
}

// limitPush refuses a whole push if any of its refs is not allowed, in the
// words of git's protocol, so that git shows which.
func (p *Proxy) limitPush(x *exchange) error {
	if x.gitKind != gitwire.Push {
		return nil
	}
	commands, err := gitwire.ReadCommands(x.in)
	refused := func(now rule) int {
		return slices.IndexFunc(commands.List, func(c gitwire.Command) bool { return now.objection(c) != "" })
	}
	x.needs = append(x.needs, func(now rule) bool { return !now.limitsPushes() || err == nil && refused(now) < 0 })
	if !x.limitsPushes() || err == nil && refused(x.rule) < 0 {
		return nil
	}
	var denial *spec.Error
	if err != nil {
		denial = spec.Errorf(spec.EgressDenied, "a push to %s cannot be held to the allowed refs: %w", x.to, err).WithHint("push in the plain way")
	} else {
		first := commands.List[refused(x.rule)]
		denial = spec.Errorf(spec.EgressDenied, "a push of %+.200q to %s is refused: %s", first.UnsafeRef, x.to, x.objection(first)).
			WithHint("push to a branch that is allowed, or have the user run `realmctl allow --git` again with another --push")
	}
	_ = p.deny(x.request, nil, denial)
	// git sends the whole pack before it reads an answer.
	_, _ = io.Copy(io.Discard, x.in.Body)
	report := commands.Report(func(c gitwire.Command) string {
		if err != nil {
			return "realm: " + err.Error()
		} else if why := x.objection(c); why != "" {
			return "realm: " + why
		}
		return "realm: another ref of this push is refused"
	})
	if report == nil || len(commands.List) == 0 {
		return denial
	}
	x.w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
	_, _ = x.w.Write(report)
	return errAnswered
}

// lendGit sends git's own requests with the user's credential, unless they have
// one already. LFS is left out under a limit on pushes, since its API can hand
// the client a token.
func (p *Proxy) lendGit(x *exchange) error {
	kind, name := x.gitKind, "git "+x.to.String()
	x.hide(p.vault.remember(name, ""))
	lends := func(r rule) bool { return len(r.git) > 0 && (kind != gitwire.LFS || !r.limitsPushes()) }
	if kind == gitwire.Other || !lends(x.rule) || x.in.Header.Get("Authorization") != "" {
		return nil
	}
	query := fmt.Sprintf("protocol=https\nhost=%s\npath=%s\n\n", strings.TrimSuffix(x.to.String(), ":443"), strings.TrimPrefix(x.repository, "/"))
	// With no credential the request still goes: the repository may be public.
	credentials, missing := p.vault.get(x.in.Context(), p.ctx, query, 0, func(ctx context.Context) (string, error) { return p.askGit(ctx, query) })
	if missing == nil {
		x.added.Set("Authorization", "Basic "+x.encodeBasic(credentials))
		x.hidden.Add(secretPart(credentials))
		p.vault.remember(name, secretPart(credentials))
		x.decision.Lent = append(x.decision.Lent, "git")
		x.needs = append(x.needs, lends)
	}
	x.onResponse = append(x.onResponse, func(response *http.Response) error {
		const logIn = "the user can check it outside the sandbox, with `git ls-remote` on the same URL"
		switch status := response.StatusCode; {
		// Passed on, a 401 would have git ask for a password that nobody inside has.
		case status == http.StatusUnauthorized && missing != nil:
			return spec.Errorf(spec.EgressFailed, "%s wants a login, and the user's git credential helper has none", x.to).WithHint(logIn)
		case status == http.StatusUnauthorized:
			p.vault.spoil(query, credentials)
			return spec.Errorf(spec.EgressFailed, "%s refused the login from the user's git credential helper", x.to).WithHint(logIn)
		case missing == nil && status/100 == 2 && kind != gitwire.LFS && !gitwire.IsAnswer(response.Header):
			return spec.Errorf(spec.EgressFailed, "%s did not answer as a git server does", x.to).WithHint("check the URL; git's dumb protocol gets no credential")
		}
		return nil
	})
	return nil
}

// askGit returns "user:password" from the user's own helpers, as
// git-credential(1) describes. It never reports back, or a command could have
// the credential erased.
func (p *Proxy) askGit(ctx context.Context, query string) (string, error) {
	out, err := p.config.Run(ctx, []string{"git", "-c", "credential.interactive=false", "credential", "fill"}, []byte(query),
		// No repository's config is read, and no prompt opens at a command's bidding.
		"GIT_DIR=/dev/null", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never")
	fields := map[string]string{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "=")
		fields[name] = value
	}
	if credentials := fields["username"] + ":" + fields["password"]; err == nil && credentials != ":" && len(credentials) <= maxSecretBytes {
		return credentials, nil
	}
	return "", errors.New("no credential")
}

// secretPart is the password, unless the forge takes its token as the user's name.
func secretPart(credentials string) string {
	user, password, _ := strings.Cut(credentials, ":")
	if password == "" || password == "x-oauth-basic" {
		return user
	}
	return password
}
