package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"realm/spec"
)

// tunnel serves CONNECT, SOCKS5 and direct connections alike. reply tells the
// client, once, whether the tunnel is open.
func (p *Proxy) tunnel(c *client, via, unsafeHost string, port int, reply func(error)) {
	_ = c.SetDeadline(time.Time{})
	r, err := p.parse(c, via, unsafeHost, port)
	if err != nil {
		reply(err)
		c.Close()
		return
	}
	if entry, ok := spec.MatchPlainEgress(p.grants.get().Entries, r.to); ok && entry.Inject != nil {
		// The entry's header must also reach plain HTTP that is sent through a tunnel. The client
		// sends nothing until the tunnel is open, so say that it is, and look at the first bytes.
		reply(nil)
		reply = func(error) {}
		if first, err := c.peek(); err == nil && !opensTLS(first) {
			c.tunnelled = &r
			p.web.give(c)
			return
		}
	}
	found, way, far, err := p.open(c, &r)
	if reply(err); err != nil {
		c.Close()
		return
	}
	context.AfterFunc(c.ctx, func() { far.Close() })
	if found.terminated() && p.intercept(c, r, found, way, far) {
		return
	}
	p.grants.lease(c.ctx, func(g Grants) bool {
		found, ok := way.allowedBy(g, r)
		return ok && !found.narrowed()
	}, func() { resetOnClose(c.Conn); c.Close() })
	relay(c, far, func() error {
		_, err := p.checkHello(c, r)
		return err
	})
}

func (p *Proxy) open(c *client, r *request) (found rule, way *route, far net.Conn, err error) {
	if found, way, err = p.admit(c.ctx, r, "https"); err != nil {
		return rule{}, nil, nil, err
	}
	if err := p.config.Record(Decision{Via: r.via, To: r.to}); err != nil {
		return rule{}, nil, nil, err
	}
	if far, err = p.dial(c.ctx, way); err != nil {
		return rule{}, nil, nil, fmt.Errorf("cannot reach %s: %w", r.to, err)
	}
	return found, way, far, nil
}

// intercept takes over a tunnel whose requests are to be read, and reports
// false if it is to be relayed as it is. Only HTTP gets a secret or a
// credential, so any other protocol may pass unless the host is narrowed.
func (p *Proxy) intercept(c *client, r request, found rule, way *route, far net.Conn) bool {
	if found.narrowed() {
		_ = c.SetReadDeadline(time.Now().Add(greetingLimit))
	} else if !clientSpeaksFirst(c, far) {
		return false
	}
	switch hello, err := p.checkHello(c, r); {
	case err != nil:
		c.Close()
	case hello != nil && hello.offersHTTP():
		p.terminate(c, r, way, far, hello)
	case !found.narrowed() && (hello != nil || !found.readsPlain()):
		return false
	case hello != nil:
		_ = p.deny(r, nil, spec.Errorf(spec.EgressDenied, "%s is narrowed by methods or paths, and the tunnel does not speak HTTP", r.to).WithHint(widenHint))
		_, _ = io.WriteString(c, accessDeniedAlert)
		c.Close()
	default:
		far.Close()
		c.tunnelled = &r
		p.web.give(c)
	}
	return true
}

// clientSpeaksFirst waits for either side's first bytes. It passes on the
// server's, and leaves the client's to be read.
func clientSpeaksFirst(c *client, far net.Conn) bool {
	past, greeting, heard := time.Unix(1, 0), make([]byte, 1024), make(chan int)
	go func() {
		n, _ := far.Read(greeting)
		_ = c.SetReadDeadline(past)
		heard <- n
	}()
	_, err := c.peek()
	_ = far.SetReadDeadline(past)
	n := <-heard
	_ = errors.Join(far.SetReadDeadline(time.Time{}), c.SetReadDeadline(time.Time{}))
	if n > 0 {
		_, _ = c.Write(greeting[:n])
	}
	return n == 0 && err == nil
}
