package egress

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"realm/spec"
)

// serveHTTP judges each request afresh, also on a kept-alive connection whose earlier requests were allowed.
func (p *Proxy) serveHTTP(w http.ResponseWriter, in *http.Request) {
	c := in.Context().Value(clientKey{}).(*client)
	if in.Method == http.MethodConnect && c.tunnelled == nil {
		p.serveConnect(w, in, c)
		return
	}
	r, err := p.destination(in, c)
	if err == nil {
		err = p.forward(w, in, c, r)
	}
	if err != nil {
		p.refuse(w, c, err)
	}
}

func (p *Proxy) serveConnect(w http.ResponseWriter, in *http.Request, c *client) {
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	c.putBack(bytes.Clone(early))
	port, _ := strconv.Atoi(in.URL.Port())
	p.tunnel(c, "connect", in.URL.Hostname(), port, func(err error) {
		if err != nil {
			_ = failure(err).Write(c)
			return
		}
		_, _ = io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n")
	})
}

func (p *Proxy) destination(in *http.Request, c *client) (request, error) {
	usual := map[string]string{"http": "80", "https": "443"}[in.URL.Scheme]
	switch {
	case in.Method == http.MethodConnect || in.URL.Opaque != "":
	case c.tunnelled != nil:
		return *c.tunnelled, nil
	case usual != "":
		port, _ := strconv.Atoi(cmp.Or(in.URL.Port(), usual))
		return p.parse(c, "http", in.URL.Hostname(), port)
	}
	return request{}, spec.Errorf(spec.SchemaInvalid, "this is the sandbox's proxy, which takes a full http or https URL, CONNECT or SOCKS5").
		WithHint("set it as the program's proxy, not as its server")
}

func (p *Proxy) refuse(w http.ResponseWriter, c *client, err error) {
	// Inside TLS the program takes our error response for the server's own, so send a
	// notice too. A denial has one already.
	if e := spec.Classify(err, spec.EgressFailed); c.link != nil && e.Code != spec.EgressDenied {
		p.config.Notify(e)
	}
	response := failure(err)
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
}

// failure tells a denial, which the user can lift, from a host that is down.
// It names the code in the status line too, since that is all that many
// programs show of a failed CONNECT.
func failure(err error) *http.Response {
	e, ok := errors.AsType[*spec.Error](err)
	if !ok {
		e = spec.Errorf(spec.EgressFailed, "%w", err)
	}
	status := cmp.Or(map[spec.Code]int{
		spec.EgressDenied: http.StatusForbidden, spec.SchemaInvalid: http.StatusBadRequest, spec.LimitExceeded: http.StatusServiceUnavailable,
	}[e.Code], http.StatusBadGateway)
	body := fmt.Sprintf("realm: %s\nhint: %s\n", e.Error(), e.Hint)
	return &http.Response{
		StatusCode: status, Status: fmt.Sprintf("%d %s", status, e.Code), ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header:        http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Realm-Error": {string(e.Code)}},
		ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
	}
}
