package session

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"realm/sandbox"
	"realm/sandbox/egress"
	"realm/shim/tool"
	"realm/spec"
	"realm/spec/profile"
)

// maxGrants bounds what the user can add to one session.
const maxGrants = 4096

// Network is the guard of every way in and out: the proxy, the host's ports
// inside and the sandbox's ports outside. Grants and forwards last as long as
// the session, through a retry.
type Network struct {
	*egress.Ledger

	// mu guards the listeners, and is held while one is opened, which waits on
	// the supervisor. It is taken before grants.
	mu  sync.Mutex
	box *sandbox.Sandbox
	// inside holds the proxy and the bridges to the host, and outside the
	// forwards, both by their port in the sandbox.
	inside, outside map[int]*egress.Server

	grants        sync.Mutex
	policy, added []spec.EgressEntry
	hostPorts     []int
}

func (s *Session) newNetwork() *Network {
	return &Network{
		Ledger: egress.NewLedger(s.recordEgress),
		inside: map[int]*egress.Server{}, outside: map[int]*egress.Server{},
		policy: s.policy.EgressAllow, hostPorts: s.policy.HostPorts,
	}
}

func (s *Session) recordEgress(d egress.Decision, count int) error {
	detail := map[string]any{"count": count}
	if d.Via != "" {
		detail["via"] = d.Via
	}
	if d.To.Host != "" {
		detail["target"] = d.To.String()
	}
	if d.Injected {
		detail["injected"] = true
	}
	if d.Lift != nil {
		detail["lift"] = map[bool]string{false: tool.LiftAllow, true: tool.LiftPrivate}[d.Lift.Private]
	}
	if d.Denial == nil {
		return s.Audit("egress", detail, nil)
	}
	s.Deny(d.Denial)
	return s.Audit("egress", detail, d.Denial)
}

// Configure points commands at the proxy.
func (n *Network) Configure(config *sandbox.Config) error {
	policy := &config.Policy
	shown := []string{config.Workspace, config.Home, "/usr"}
	if policy.Rootfs != "" {
		shown = append(shown, spec.Resolve(policy.Rootfs))
	}
	for _, m := range policy.Mounts {
		shown = append(shown, m.Source)
	}
	if err := spec.CheckInjectFiles(policy.EgressAllow, shown); err != nil {
		return err
	}
	if slices.Contains(policy.HostPorts, spec.ProxyPort) {
		return spec.Errorf(spec.PolicyDenied, "hostPorts holds %d, which is the proxy's port inside", spec.ProxyPort).WithHint("move that service to another port")
	}
	maps.Copy(config.Env, egress.Environment(profile.Hostname))
	maps.Copy(config.Files, egress.Files())
	n.grants.Lock()
	defer n.grants.Unlock()
	n.policy, n.hostPorts = policy.EgressAllow, policy.HostPorts
	return nil
}

// Install opens the listeners before a command can take their ports.
func (n *Network) Install(ctx context.Context, box *sandbox.Sandbox) error {
	n.mu.Lock()
	n.box = box
	n.mu.Unlock()
	return n.Check(ctx)
}

// Check opens each listener inside that is missing or has died.
func (n *Network) Check(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.box == nil {
		return nil
	}
	for _, port := range append([]int{spec.ProxyPort}, n.shownPorts()...) {
		if server := n.inside[port]; server != nil && server.Err() == nil {
			continue
		}
		listener, err := n.box.Listen(ctx, netip.AddrPortFrom(egress.Address().Addr(), uint16(port)))
		switch {
		case err != nil && port == spec.ProxyPort:
			return fmt.Errorf("the egress proxy is down: %w", err)
		case err != nil:
			return fmt.Errorf("host port %d cannot be shown inside: %w", port, err)
		case port == spec.ProxyPort:
			n.inside[port] = egress.Start(listener, egress.Config{
				Entries: n.entries, Record: n.Record, Lookup: net.DefaultResolver.LookupNetIP, Upstream: egress.UpstreamFrom(os.Getenv),
			}).Server
		default:
			n.inside[port] = egress.Bridge(listener, egress.DialHost, port, n.recorder("hostPort", port))
		}
	}
	return nil
}

func (n *Network) recorder(via string, port int) func() error {
	return func() error {
		return n.Record(egress.Decision{Via: via, To: spec.Endpoint{Host: "localhost", Port: port}})
	}
}

// Uninstall ends every connection from inside.
func (n *Network) Uninstall() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, server := range n.inside {
		server.Close()
	}
	clear(n.inside)
	n.box = nil
}

// Close frees the host's ports.
func (n *Network) Close() error {
	n.mu.Lock()
	for _, server := range n.outside {
		server.Close()
	}
	n.mu.Unlock()
	n.Flush()
	return nil
}

func (n *Network) shownPorts() []int {
	n.grants.Lock()
	defer n.grants.Unlock()
	return n.hostPorts
}

func (n *Network) entries() []spec.EgressEntry {
	n.grants.Lock()
	defer n.grants.Unlock()
	return slices.Concat(n.policy, n.added)
}

// Allow adds checked entries until the session ends.
func (n *Network) Allow(entries []spec.EgressEntry) error {
	n.grants.Lock()
	defer n.grants.Unlock()
	if len(n.added)+len(entries) > maxGrants {
		return spec.Errorf(spec.LimitExceeded, "a session takes at most %d grants", maxGrants).WithHint("put them in the policy's egressAllow")
	}
	for _, e := range entries {
		if !spec.GrantsEgress(slices.Concat(n.policy, n.added), e) {
			n.added = append(n.added, e)
		}
	}
	return nil
}

// lessGranted returns policy without the entries that `allow --save` appended,
// which need no restart to take effect.
func (n *Network) lessGranted(policy *spec.Policy) *spec.Policy {
	n.grants.Lock()
	defer n.grants.Unlock()
	read, less := len(n.policy), *policy
	pending := func(e spec.EgressEntry) bool { return e.Inject != nil || !spec.GrantsEgress(n.added, e) }
	if len(less.EgressAllow) > read && !slices.ContainsFunc(less.EgressAllow[read:], pending) {
		// An empty list and a missing one differ to the caller's comparison.
		if less.EgressAllow = less.EgressAllow[:read]; read == 0 {
			less.EgressAllow = n.policy
		}
	}
	return &less
}

// Egress describes what is granted, and what was refused.
func (n *Network) Egress() tool.Egress {
	refusals := n.Refusals()
	n.grants.Lock()
	defer n.grants.Unlock()
	value := tool.Egress{
		Policy: append([]spec.EgressEntry{}, n.policy...), Session: append([]spec.EgressEntry{}, n.added...),
		Denied: []tool.Denied{}, HostPorts: append([]int{}, n.hostPorts...),
	}
	for _, r := range refusals {
		if !spec.GrantsEgress(slices.Concat(n.policy, n.added), r.Lift) {
			value.Denied = append(value.Denied, tool.Denied{Host: r.Lift.Host, Port: r.Lift.Port, Private: r.Lift.Private, Count: r.Count, LastAt: r.Last})
		}
	}
	return value
}
