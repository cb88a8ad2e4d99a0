package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"realm/spec"
)

// FuzzRequest feeds the proxy arbitrary bytes. Whatever they are, it must hang
// up once they end, look up only granted names, and record only plain text. No
// name resolves and no address is granted, so nothing is ever dialled.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		"GET http://a.example.com/x HTTP/1.1\r\nHost: b.example.org\r\n\r\nGET http://b.example.org/ HTTP/1.1\r\nHost: a\r\n\r\n",
		"POST http://a.example.com/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nContent-Length: 3\r\n\r\n1\r\nx\r\n0\r\n\r\n",
		"GET http://a.example.com:80@[2001:db8::1%25x]:80/ HTTP/1.0\r\n\r\n",
		"CONNECT A.example.com.:80 HTTP/1.1\r\n\r\n\x16\x03\x01\x00\x04\x01\x00\x00\x00",
		"CONNECT api.example.net:80 HTTP/1.1\r\n\r\nGET http://b.example.org/ HTTP/1.1\r\nHost: a\r\n\r\n",
		"\x05\x01\x00\x05\x01\x00\x03\x0da.example.com\x00\x50",
		"\x05\x01\x00\x05\x01\x00\x03\x12b.org\x00.example.com\x00\x50",
		"\x05\x02\x02\x00\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50",
	} {
		f.Add([]byte(seed))
	}
	faults := make(chan string, 1)
	fault := func(what string) {
		select {
		case faults <- what:
		default:
		}
	}
	// A unix socket leaves nothing in TIME_WAIT, however many inputs are tried.
	listener, err := net.Listen("unix", filepath.Join(f.TempDir(), "s"))
	if err != nil {
		f.Fatal(err)
	}
	key := filepath.Join(f.TempDir(), "key")
	if err := os.WriteFile(key, []byte("sesame"), 0o600); err != nil {
		f.Fatal(err)
	}
	p := New(Config{
		Record: func(d Decision) error {
			if d.Denial == nil {
				if to := d.To.String(); !strings.HasSuffix(to, ".example.com:80") && to != "api.example.net:443" {
					fault("allowed " + to)
					return errors.New("not granted")
				}
			} else if said := d.Denial.Reason + d.Denial.Hint; strings.ContainsFunc(said, func(r rune) bool { return r < ' ' || r > '~' }) {
				fault("recorded " + said)
			}
			return nil
		},
		Lookup: func(_ context.Context, _, name string) ([]netip.Addr, error) {
			if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") != "" || !strings.HasSuffix(name, ".example.com.") && name != "api.example.net." {
				fault("looked up " + name)
			}
			return nil, errors.New("no such host")
		},
		Upstream: func(*url.URL) (*url.URL, error) { return nil, nil },
	})
	defer p.Close()
	p.SetGrants(Grants{
		Entries: []spec.EgressEntry{
			{Host: "*.example.com", Port: 80, Requests: &spec.Requests{Paths: []string{"/", "/x"}}},
			{Host: "api.example.net", Port: 443, Inject: &spec.Inject{Header: "X-Key", File: key}},
		},
	})
	p.Serve(listener)
	f.Fuzz(func(t *testing.T, input []byte) {
		c, err := net.DialUnix("unix", nil, listener.Addr().(*net.UnixAddr))
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		_ = c.SetDeadline(time.Now().Add(greetingLimit / 2))
		go func() { _, _ = c.Write(input); _ = c.CloseWrite() }()
		if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("the proxy did not hang up")
		}
		select {
		case what := <-faults:
			t.Errorf("%q", what)
		default:
		}
	})
}
