package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

// UpstreamFrom reads the user's own proxy from the usual variables.
func UpstreamFrom(getenv func(string) string) func(*url.URL) (*url.URL, error) {
	all := cmp.Or(getenv("all_proxy"), getenv("ALL_PROXY"))
	return (&httpproxy.Config{
		HTTPProxy:  cmp.Or(getenv("http_proxy"), getenv("HTTP_PROXY"), all),
		HTTPSProxy: cmp.Or(getenv("https_proxy"), getenv("HTTPS_PROXY"), all),
		NoProxy:    cmp.Or(getenv("no_proxy"), getenv("NO_PROXY")),
	}).ProxyFunc()
}

// dial opens a byte stream to the route's end.
func (p *Proxy) dial(ctx context.Context, way *route) (net.Conn, error) {
	if way.unresolved != nil {
		return nil, way.unresolved
	}
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	if way.upstream == nil {
		return dialFirst(ctx, way.addrs, uint16(way.to.Port))
	}
	conn, err := p.dialUpstream(ctx, way.upstream, way.to.String())
	if err != nil {
		return nil, fmt.Errorf("the user's own proxy: %w", err)
	}
	return conn, nil
}

// dialFirst gives each address a head start over the next, so that a network
// that drops IPv6 costs a moment and not a timeout.
func dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	const headStart = 250 * time.Millisecond
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connected, failed := make(chan net.Conn), make(chan error, len(addrs))
	attempt := func(addr netip.Addr) {
		conn, err := DialHost(ctx, netip.AddrPortFrom(addr.Unmap(), port))
		if err != nil {
			failed <- err
			return
		}
		select {
		case connected <- conn:
		case <-ctx.Done():
			conn.Close()
			failed <- ctx.Err()
		}
	}
	var first error
	for started, pending := 0, 0; started < len(addrs) || pending > 0; {
		if started < len(addrs) {
			go attempt(addrs[started])
			started, pending = started+1, pending+1
		}
		select {
		case conn := <-connected:
			return conn, nil
		case err := <-failed:
			first, pending = cmp.Or(first, err), pending-1
		case <-time.After(headStart):
		}
	}
	return nil, first
}

// dialUpstream passes the name on, not an address, since such proxies have
// rules of their own by name.
func (p *Proxy) dialUpstream(ctx context.Context, upstream *url.URL, target string) (net.Conn, error) {
	var dialer proxy.ContextDialer = new(net.Dialer)
	port := "80"
	switch upstream.Scheme {
	case "http":
	case "https":
		dialer, port = &tls.Dialer{Config: p.config.TLS}, "443"
	default:
		socks, err := proxy.FromURL(upstream, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", target)
	}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(upstream.Hostname(), cmp.Or(upstream.Port(), port)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := connect(conn, upstream.User, target); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func connect(conn net.Conn, user *url.Userinfo, target string) error {
	r := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		r.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := r.Write(conn); err != nil {
		return err
	}
	// A byte at a time, or a server that speaks first would lose its greeting
	// to the buffer. What follows the header is the tunnel, not a body to close.
	reply, err := http.ReadResponse(bufio.NewReader(bytewise{io.LimitReader(conn, MaxHeaderBytes)}), r)
	if err == nil && reply.StatusCode/100 != 2 {
		err = fmt.Errorf("it answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return err
}

type bytewise struct{ io.Reader }

func (r bytewise) Read(b []byte) (int, error) { return r.Reader.Read(b[:min(1, len(b))]) }
