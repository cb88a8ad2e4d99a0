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

	"realm/internal/outside"
	"realm/sandbox"
	"realm/sandbox/egress"
	"realm/shim/tool"
	"realm/spec"
)

// Network is the guard of every way in and out: the proxy, the host's ports
// inside and the sandbox's ports outside. Grants and forwards last as long as
// the session, through a retry.
type Network struct {
	*egress.Ledger
	Proxy   *egress.Proxy
	session *Session

	// mu guards the listeners, and is held while one is opened, which waits on
	// the supervisor. It is taken before grants.
	mu  sync.Mutex
	box *sandbox.Sandbox
	// inside holds the proxy and the bridges to the host, and outside the
	// forwards, both by their port in the sandbox.
	inside, outside map[int]*egress.Server
	names           names
	// trusted says that box trusts the session's CA.
	trusted bool
	// byPolicy and extras together are what is granted. mu guards them too.
	byPolicy egress.Grants
	extras   map[string]egress.Grants

	grants    sync.Mutex
	granted   egress.Grants
	hostPorts []int
	// user runs the user's own programs.
	user outside.Runner
}

func (s *Session) newNetwork() *Network {
	n := &Network{
		Ledger: egress.NewLedger(s.recordEgress), inside: map[int]*egress.Server{}, outside: map[int]*egress.Server{},
		session: s, hostPorts: s.policy.HostPorts,
	}
	n.Proxy = egress.New(egress.Config{
		Record: n.Record, Notify: n.Notify, Expose: n.expose, Caller: n.caller, CallOf: n.callOf, Run: n.runOutside,
		Lookup: net.DefaultResolver.LookupNetIP, Upstream: egress.UpstreamFrom(os.Getenv), Getenv: os.Getenv, Fork: s.Fork,
	})
	return n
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
	if len(d.Lent) > 0 {
		detail["lent"] = d.Lent
	}
	if d.Lift != nil {
		detail["lift"] = map[bool]string{false: tool.LiftAllow, true: tool.LiftPrivate}[d.Lift.Private]
	}
	if d.Denial == nil {
		return s.Audit("egress", detail, nil)
	}
	if !d.Quiet {
		s.Deny(d.Denial)
	}
	return s.Audit("egress", detail, d.Denial)
}

// Configure points commands at the proxy.
func (n *Network) Configure(config *sandbox.Config) error {
	policy := &config.Policy
	if err := n.Apply(policy); err != nil {
		return err
	}
	if slices.Contains(policy.HostPorts, spec.ProxyPort) {
		return spec.Errorf(spec.PolicyDenied, "hostPorts holds %d, which is the proxy's port inside", spec.ProxyPort).WithHint("move that service to another port")
	}
	maps.Copy(config.Env, n.Env())
	maps.Copy(config.Files, sandbox.TrustFiles())
	config.Files[egress.ResolvConfPath] = egress.ResolvConf()
	n.grants.Lock()
	defer n.grants.Unlock()
	n.hostPorts = policy.HostPorts
	return nil
}

// Install opens the listeners before a command can take their ports.
func (n *Network) Install(ctx context.Context, box *sandbox.Sandbox) error {
	n.mu.Lock()
	n.box = box
	err := n.openNames(ctx)
	if err == nil {
		err = n.prepare(ctx, n.inForce())
	}
	n.mu.Unlock()
	if err != nil {
		return err
	}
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
			n.inside[port] = n.Proxy.Serve(listener)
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

func (n *Network) container() *sandbox.Sandbox {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.box
}

func (n *Network) caller(from net.Addr, to netip.AddrPort) []string {
	if box := n.container(); box != nil {
		return box.Caller(from, to)
	}
	return nil
}

func (n *Network) callOf(from net.Addr, to netip.AddrPort) uint64 {
	if box := n.container(); box != nil {
		return box.CallAt(from, to)
	}
	return 0
}

// Uninstall ends every connection from inside.
func (n *Network) Uninstall() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, server := range n.inside {
		server.Close()
	}
	clear(n.inside)
	n.names.close()
	n.box, n.trusted = nil, false
}

// Close frees the host's ports.
func (n *Network) Close() error {
	n.mu.Lock()
	for _, server := range n.outside {
		server.Close()
	}
	n.mu.Unlock()
	n.Proxy.Close()
	n.Flush()
	return nil
}

func (n *Network) shownPorts() []int {
	n.grants.Lock()
	defer n.grants.Unlock()
	return n.hostPorts
}

// Egress describes the host ports, and what was refused.
func (n *Network) Egress() tool.Egress {
	value, granted := tool.Egress{Denied: []tool.Denied{}, HostPorts: append([]int{}, n.shownPorts()...)}, n.inForce()
	for _, r := range n.Refusals() {
		if !granted.Lifts(r.Lift) {
			value.Denied = append(value.Denied, tool.Denied{Host: r.Lift.Host, Port: r.Lift.Port, Private: r.Lift.Private, Count: r.Count, LastAt: r.Last})
		}
	}
	return value
}
