// Package registry asks the user's package managers which registries they are
// set up for. It asks outside the workspace, whose own settings are not the
// user's, and knows no registry by name.
package registry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"realm/internal/outside"
	"realm/spec"
)

// askLimit is how long all the package managers have, together.
const askLimit = 20 * time.Second

// answer is what one package manager said.
type answer struct {
	// registries are URLs from the user's settings, or the manager's defaults.
	registries []string
	// downloads are URLs that a registry gave. They never lead to this machine
	// or a private network, unless they are a registry's own.
	downloads []string
	// env makes the same manager inside, which has none of the user's settings, use those registries.
	env map[string]string
}

type manager struct {
	name string
	// programs are the names that it may be installed under.
	programs []string
	ask      func(ctx context.Context, user outside.Runner, program string) (answer, error)
}

func managers() []manager {
	return []manager{
		{"npm", []string{"npm"}, askNpm},
		{"pnpm", []string{"pnpm"}, printedBy("config get registry")},
		{"Yarn", []string{"yarn"}, printedBy("config get npmRegistryServer", "config get registry")},
		{"pip", []string{"pip", "pip3"}, askPip},
		{"Go", []string{"go"}, askGo},
		{"Cargo", []string{"cargo"}, askCargo},
		{"Maven", []string{"mvn"}, askMaven},
		{"RubyGems", []string{"gem"}, printedBy("sources --list")},
	}
}

// Find returns the grants that let the installed package managers work inside,
// and a notice for each thing that was left out.
func Find(ctx context.Context, user outside.Runner) (grants spec.Grants, notices []spec.Notice) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	all := managers()
	found, said := make([]spec.Grants, len(all)), make([][]spec.Notice, len(all))
	var asking sync.WaitGroup
	for i, m := range all {
		if at := slices.IndexFunc(m.programs, user.Has); at >= 0 {
			asking.Go(func() {
				a, err := m.ask(ctx, user, m.programs[at])
				if found[i], said[i] = a.grants(m.name, func(host string) bool { return isPrivate(ctx, host) }); err != nil {
					said[i] = append(said[i], notice("allow what it is refused, with `realmctl allow --denied`", "%s did not name all its registries: %v", m.name, err))
				}
			})
		}
	}
	asking.Wait()
	for _, g := range found {
		grants = grants.Plus(g)
	}
	return grants, slices.Concat(said...)
}

func notice(hint, format string, args ...any) spec.Notice {
	return spec.Notice{Kind: "packages", Message: fmt.Sprintf(format, args...), Hint: hint}
}

func (a answer) grants(manager string, private func(host string) bool) (g spec.Grants, notices []spec.Notice) {
	for _, text := range a.registries {
		u, port := parseURL(text)
		if u == nil {
			continue
		}
		if u.User != nil {
			notices = append(notices, notice("lend it to commands with secrets in the policy", "the password in %s's URL for %s stays outside", manager, u.Host))
		}
		to, err := spec.NewEndpoint(u.Hostname(), port)
		switch _, literal := to.Addr(); {
		case slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname()) && port != spec.ProxyPort:
			g = g.Plus(spec.Grants{HostPorts: []int{port}})
		case err != nil:
			notices = append(notices, notice("give it a full DNS name", "%s's registry %q cannot be allowed", manager, u.Host))
		default:
			g = g.Plus(spec.Grants{EgressAllow: []spec.EgressEntry{{Host: to.Host, Port: to.Port, Private: !literal && private(to.Host)}}})
		}
	}
	for _, text := range a.downloads {
		if u, port := parseURL(text); u != nil {
			to, err := spec.NewEndpoint(u.Hostname(), port)
			if _, literal := to.Addr(); err == nil && !literal {
				g = g.Plus(spec.Grants{EgressAllow: []spec.EgressEntry{{Host: to.Host, Port: to.Port}}})
			}
		}
	}
	g.Env = maps.Clone(a.env)
	return g, notices
}

// parseURL returns nil for a local folder, and for words such as "direct".
func parseURL(text string) (u *url.URL, port int) {
	u, err := url.Parse(strings.TrimPrefix(strings.TrimSpace(text), "sparse+"))
	if err != nil || u.Hostname() == "" {
		return nil, 0
	}
	standard, web := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	number, err := strconv.ParseUint(cmp.Or(u.Port(), standard), 10, 16)
	if !web || err != nil || number == 0 {
		return nil, 0
	}
	return u, int(number)
}

// withoutPasswords takes the user, password and query out of each URL in a
// list whose items are parted by any of separators.
func withoutPasswords(list, separators string) (clean string) {
	// First, since a password may hold a separator.
	list = regexp.MustCompile(`://[^/\s]*@`).ReplaceAllString(list, "://")
	for list != "" {
		end := strings.IndexAny(list+separators, separators)
		item := list[:end]
		if u, _ := parseURL(item); u != nil {
			u.User, u.RawQuery, u.Fragment = nil, "", ""
			item = u.String()
		} else if strings.ContainsAny(item, "@\x00") {
			item = ""
		}
		next := min(end+1, len(list))
		clean, list = clean+item+list[end:next], list[next:]
	}
	return clean
}

// isPrivate lets a company's own mirror work. The user's settings name it, so
// it is no command's choice.
func isPrivate(ctx context.Context, host string) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host+".")
	return slices.ContainsFunc(addrs, func(a netip.Addr) bool {
		return a.IsPrivate() || a.IsLoopback() || netip.MustParsePrefix("100.64.0.0/10").Contains(a.Unmap())
	})
}
