package egress

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"realm/spec"
)

// maxQueryBytes is far above one name and its options.
const maxQueryBytes = 4096

// ServeDNS answers queries until conn is closed. It answers from the grants
// alone, and sends no query on.
func (p *Proxy) ServeDNS(conn net.PacketConn) {
	query := make([]byte, maxQueryBytes)
	for {
		n, from, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if reply := p.answerDNS(query[:n], from); reply != nil {
			_, _ = conn.WriteTo(reply, from)
		}
	}
}

// serveDNSStream is ServeDNS over TCP, where each message has its length first.
func (p *Proxy) serveDNSStream(c *client) {
	defer c.Close()
	query := make([]byte, maxQueryBytes)
	for {
		_ = c.SetDeadline(time.Now().Add(greetingLimit))
		var length uint16
		if binary.Read(c, binary.BigEndian, &length) != nil || length > maxQueryBytes {
			return
		}
		if _, err := io.ReadFull(c, query[:length]); err != nil {
			return
		}
		reply := p.answerDNS(query[:length], c.RemoteAddr())
		if reply == nil {
			return
		}
		_, _ = c.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}
}

// answerDNS returns nil for what is no query.
func (p *Proxy) answerDNS(unsafeQuery []byte, from net.Addr) []byte {
	var parser dnsmessage.Parser
	asked, err := parser.Start(unsafeQuery)
	if err != nil || asked.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: asked.ID, OpCode: asked.OpCode, RecursionDesired: asked.RecursionDesired, Response: true, Authoritative: true, RecursionAvailable: true,
	}}
	if q, err := parser.Question(); err != nil || asked.OpCode != 0 || q.Class != dnsmessage.ClassINET {
		reply.RCode = dnsmessage.RCodeFormatError
	} else if reply.Questions = []dnsmessage.Question{q}; !p.resolve(q, from, &reply) {
		reply.RCode = dnsmessage.RCodeNameError
	}
	packed, _ := reply.Pack()
	return packed
}

// resolve reports whether the name exists. An allowed one has an IPv4 address
// and no other record, with no time to live, so that a change of grants counts at once.
func (p *Proxy) resolve(q dnsmessage.Question, from net.Addr, reply *dnsmessage.Message) bool {
	to, err := spec.NewEndpoint(q.Name.String(), 443)
	if err != nil || strings.HasSuffix(to.Host, ".arpa") {
		return false
	}
	var addr netip.Addr
	switch ports := p.grants.get().portsOf(to.Host); {
	case strings.HasSuffix(to.Host, ".localhost"):
		// RFC 6761, section 6.3.
		addr = Address().Addr()
	case len(ports) == 0 && !p.mayAsk(to):
		// Programs ask for these along with A, and one denial is enough.
		if q.Type != dnsmessage.TypeAAAA && q.Type != dnsmessage.TypeHTTPS {
			to.Port = guessPort(to.Host, p.config.Caller(from, Resolver()))
			_ = p.deny(request{via: "dns", to: to, from: from, dialled: Resolver()}, &spec.EgressEntry{Host: to.Host, Port: to.Port},
				spec.Errorf(spec.EgressDenied, "%s is not in egressAllow, so the name was not looked up (the port is a guess)", to))
		}
		return false
	default:
		// A resolver would give up long before the user answers, and could not say
		// which port is wanted. So it is the connection that waits.
		if addr = p.names.addressOf(to.Host); len(ports) == 0 {
			ports = []int{guessPort(to.Host, p.config.Caller(from, Resolver()))}
		}
		if !p.config.Expose(addr, ports) {
			return false
		}
	}
	if q.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: addr.As4()}}}
	}
	return true
}
