package spec

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// ProxyPort is where the egress proxy listens on a sandbox's loopback. It is
// clear of the usual development ports and of the kernel's ephemeral range.
const ProxyPort = 29128

// EgressEntry grants one host and port.
type EgressEntry struct {
	Host string `json:"host"`
	Port int    `json:"port"`
	// Private lets the name resolve to an address that is not public.
	Private bool    `json:"private,omitempty"`
	Inject  *Inject `json:"inject,omitempty"`
	// Requests is nil where any protocol and any request may pass.
	*Requests
}

// Inject adds a header, read from a host file, to requests for one host.
type Inject struct {
	Header string `json:"header"`
	File   string `json:"file"`
}

// Endpoint is a host and port in the one spelling that is matched, logged and
// dialled: a name is in lower case and has no final dot. One that this package
// returns is safe to print, and to paste into a shell once quoted.
type Endpoint struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

const hostRule = "must be a DNS name of two or more labels, *. before such a name, or a canonical IP address, with no scheme, port or path"

// NewEndpoint checks a host and port that a command asked for.
func NewEndpoint(unsafeHost string, port int) (Endpoint, error) {
	if !isAddress(unsafeHost) && !isName(unsafeHost) {
		return Endpoint{}, invalid("the host", "must be a DNS name of two or more labels or a canonical IP address")
	}
	return EgressEntry{Host: unsafeHost, Port: port}.Endpoint(), checkPort("the port", port)
}

// ParseEgressEntry reads HOST:PORT as a user types it.
func ParseEgressEntry(text string) (EgressEntry, error) {
	host, number, err := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(number, 10, 16)
	if err != nil || portErr != nil || port == 0 || !isPattern(host) {
		return EgressEntry{}, Errorf(SchemaInvalid, "%.300q is not HOST:PORT: the host %s, and the port from 1 to 65535", text, hostRule).
			WithHint("write it as example.com:443, '*.example.com:443' or '[2001:db8::1]:443'; for a port of this machine, use --host-port")
	}
	return EgressEntry{Host: foldHost(host), Port: int(port)}, nil
}

func (e Endpoint) String() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// Addr returns the host's address if it is an IP literal.
func (e Endpoint) Addr() (netip.Addr, bool) {
	addr, err := netip.ParseAddr(e.Host)
	return addr, err == nil
}

// Endpoint returns what the entry grants. Its host may start with "*.".
func (e EgressEntry) Endpoint() Endpoint { return Endpoint{foldHost(e.Host), e.Port} }

// AllowLine returns the command that grants the entry.
func (e EgressEntry) AllowLine() string {
	target := e.Endpoint().String()
	if strings.ContainsAny(target, "*[") {
		target = "'" + target + "'"
	}
	if e.Private {
		target = "--private " + target
	}
	return "realmctl allow " + target
}

func (e EgressEntry) includes(to Endpoint) bool {
	own := e.Endpoint()
	if suffix, wild := strings.CutPrefix(own.Host, "*"); wild {
		return own.Port == to.Port && strings.HasSuffix(to.Host, suffix)
	}
	return own == to
}

// MatchEgress returns the first entry that grants to, widened by what later
// ones grant, so that their order never takes anything away. Where each of them
// is narrowed, so is the match, and any one of them may allow a request.
func MatchEgress(entries []EgressEntry, to Endpoint) (match EgressEntry, ok bool) {
	for _, e := range entries {
		if !e.includes(to) {
			continue
		}
		if !ok {
			match, ok = e, true
		}
		match.Private, match.Inject = match.Private || e.Private, cmp.Or(match.Inject, e.Inject)
		if e.Requests == nil {
			match.Requests = nil
		}
	}
	return match, ok
}

// MatchPlainEgress is MatchEgress for plain HTTP, where port 80, unless it has
// an entry of its own, also leads to the host's entry that injects a header.
func MatchPlainEgress(entries []EgressEntry, to Endpoint) (EgressEntry, bool) {
	if match, ok := MatchEgress(entries, to); ok || to.Port != 80 {
		return match, ok
	}
	for _, e := range entries {
		if own := e.Endpoint(); e.Inject != nil && own.Host == to.Host {
			return MatchEgress(entries, own)
		}
	}
	return EgressEntry{}, false
}

// GrantsEgress reports whether entries already grant all that e would.
func GrantsEgress(entries []EgressEntry, e EgressEntry) bool {
	match, ok := MatchEgress(entries, e.Endpoint())
	return ok && (match.Private || !e.Private) && (match.Requests == nil || slices.ContainsFunc(entries, func(have EgressEntry) bool {
		return e.Requests != nil && have.includes(e.Endpoint()) && slices.Equal(have.Methods, e.Methods) && slices.Equal(have.Paths, e.Paths)
	}))
}

// foldHost takes only checked hosts: beyond ASCII, ToLower turns the Kelvin
// sign into k.
func foldHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

func isPattern(host string) bool { return isAddress(host) || isName(strings.TrimPrefix(host, "*.")) }

func isAddress(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.String() == host && addr.Zone() == "" && !addr.Is4In6()
}

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
)

func isName(host string) bool {
	host = strings.TrimSuffix(host, ".")
	labels := strings.Split(host, ".")
	if len(host) > 253 || len(labels) < 2 || slices.ContainsFunc(labels, badLabel) {
		return false
	}
	// No top-level domain starts with a digit, and resolvers read 127.1 or
	// 0x7f.0x1 as an address.
	return strings.Contains(letters, labels[len(labels)-1][:1])
}

func badLabel(label string) bool {
	return label == "" || len(label) > 63 || strings.Trim(label, letters+digits+"-") != "" || strings.Trim(label, "-") != label
}

func checkEgress(key string, e EgressEntry) error {
	if !isPattern(e.Host) {
		return invalid(key+".host", hostRule)
	}
	if err := cmp.Or(checkPort(key+".port", e.Port), e.check(key)); err != nil || e.Inject == nil {
		return err
	}
	// The proxy sets or drops these itself.
	framing := []string{"host", "connection", "content-length", "transfer-encoding", "upgrade", "te", "trailer", "keep-alive"}
	switch header := e.Inject.Header; {
	case strings.HasPrefix(e.Host, "*"):
		return invalid(key+".inject", "needs an exact host, or the key would go to every name below it")
	case header == "" || strings.Trim(header, letters+digits+"-_") != "":
		return invalid(key+".inject.header", "must be a header's name, such as Authorization")
	case slices.Contains(framing, strings.ToLower(header)):
		return invalid(key+".inject.header", "must not be a header that frames the request")
	}
	return checkPath(key+".inject.file", e.Inject.File)
}

// CheckInjectFiles refuses a key that commands could read, or swap for another
// host file. shown lists the host folders that the sandbox has, free of links.
func CheckInjectFiles(entries []EgressEntry, shown []string) error {
	for i, e := range entries {
		for _, dir := range shown {
			if e.Inject != nil && Reaches(dir, e.Inject.File) {
				return Errorf(PolicyDenied, "egressAllow[%d].inject.file lies in %s, which commands can see", i, dir).
					WithHint("move the file out of the workspace and the mounts, for example beside the policy")
			}
		}
	}
	return nil
}
