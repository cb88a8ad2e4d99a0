package inspect

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/cli/grants"
	"realm/shim/tool"
	"realm/spec"
)

// egressVerdict is what why reports for HOST:PORT.
type egressVerdict struct {
	Host    string `json:"host"`
	Port    int    `json:"port"`
	Allowed bool   `json:"allowed"`
	// Entry is the one that decides, if any does.
	Entry  *spec.EgressEntry `json:"entry,omitempty"`
	Reason string            `json:"reason"`
	Hint   string            `json:"hint,omitempty"`
}

// asEndpoint reports whether arg is HOST:PORT rather than a path. With a slash, as in ./a:80, it is a path.
func asEndpoint(arg string) (to spec.Endpoint, ok bool) {
	host, number, err := net.SplitHostPort(arg)
	port, portErr := strconv.Atoi(number)
	return spec.Endpoint{Host: host, Port: port}, err == nil && portErr == nil && !strings.Contains(host, "/")
}

// whyEgress judges an endpoint by the grants alone. It resolves no name, so no DNS server learns of the question.
func whyEgress(ctx context.Context, a *base.App, to spec.Endpoint) error {
	state, err := grants.Egress(ctx, a)
	if err != nil {
		return err
	}
	var v egressVerdict
	if slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, to.Host) && to.Port >= 1 && to.Port <= 65535 {
		v = judgeLoopback(state, to)
	} else if to, err = spec.NewEndpoint(to.Host, to.Port); err == nil {
		v = judgeEgress(state, to)
	} else {
		return spec.Classify(err, spec.SchemaInvalid).WithHint("write it as example.com:443, or start a path with ./")
	}
	v.Host, v.Port = to.Host, to.Port
	return a.Report(v, func() {
		base.Say("%s: %s: %s", to, map[bool]string{true: "allowed", false: "denied"}[v.Allowed], v.Reason)
		if v.Hint != "" {
			base.Say("hint: %s", v.Hint)
		}
	})
}

func judgeLoopback(state tool.Egress, to spec.Endpoint) egressVerdict {
	if slices.Contains(state.HostPorts, to.Port) {
		return egressVerdict{Allowed: true, Reason: "hostPorts shows this machine's port inside"}
	}
	if entry, ok := spec.MatchEgress(slices.Concat(state.Policy, state.Session), to); ok {
		return egressVerdict{Allowed: true, Entry: &entry, Reason: "only through the proxy, which programs skip for this address",
			Hint: fmt.Sprintf("to show this machine's port inside, run `realmctl allow --host-port %d`", to.Port)}
	}
	return egressVerdict{Reason: "inside, this is the sandbox's own loopback, not this machine's",
		Hint: fmt.Sprintf("run `realmctl allow --host-port %d`, or add it to hostPorts, to show this machine's port inside; run `realmctl forward %[1]d` for the other way", to.Port)}
}

func judgeEgress(state tool.Egress, to spec.Endpoint) egressVerdict {
	lift := spec.EgressEntry{Host: to.Host, Port: to.Port}
	entry, ok := spec.MatchPlainEgress(slices.Concat(state.Policy, state.Session), to)
	if !ok && grants.AllowsGit(state.Granted, to) {
		return egressVerdict{Allowed: true, Reason: "a git grant leads there"}
	} else if !ok {
		return egressVerdict{Reason: "no entry of egressAllow matches", Hint: "run `" + lift.AllowLine() + "`, with --save to keep it"}
	}
	v := egressVerdict{Allowed: true, Entry: &entry, Reason: fmt.Sprintf("this session's grant of %s matches", entry.Endpoint())}
	if _, ok := spec.MatchPlainEgress(state.Policy, to); ok {
		v.Reason = fmt.Sprintf("%s in the policy's egressAllow matches", entry.Endpoint())
	}
	lift.Private = true
	_, literal := to.Addr()
	switch {
	case slices.ContainsFunc(state.Denied, func(d tool.Denied) bool { return d.Private && d.Host == to.Host && d.Port == to.Port }):
		v.Allowed, v.Reason = false, v.Reason+", but the name resolved to an address that is not public"
		v.Hint = "run `" + lift.AllowLine() + "`"
	case !literal && !entry.Private:
		v.Reason += ", while the name resolves to public addresses"
	}
	if entry.Requests != nil {
		var allowed []string
		for _, e := range slices.Concat(state.Policy, state.Session) {
			if _, ok := spec.MatchEgress([]spec.EgressEntry{e}, spec.Endpoint{Host: to.Host, Port: entry.Port}); ok {
				allowed = append(allowed, e.Describe())
			}
		}
		if v.Reason += "; only " + strings.Join(allowed, "; "); !v.Allowed {
			v.Hint = "set private on that entry in the policy, and run `realmctl reload`"
		}
	}
	if entry.Inject != nil {
		v.Reason += "; plain HTTP is sent on over TLS with the header " + entry.Inject.Header
	}
	return v
}
