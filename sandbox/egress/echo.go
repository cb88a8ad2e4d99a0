package egress

import (
	"compress/gzip"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	"realm/sandbox/egress/internal/mask"
	"realm/spec"
)

// hideSecrets keeps what is in x.hidden out of the response. To that end the
// server is asked for nothing that the proxy cannot read.
func (x *exchange) hideSecrets() {
	x.added["Accept-Encoding"], x.added["Sec-Websocket-Extensions"] = []string{"identity"}, nil
	// A range of a gzip stream cannot be unpacked.
	if strings.Contains(x.in.Header.Get("Accept-Encoding"), "gzip") && x.in.Header.Get("Range") == "" {
		x.added.Set("Accept-Encoding", "gzip")
	}
	x.onResponse = append(x.onResponse, x.maskResponse)
}

func (x *exchange) maskResponse(response *http.Response) error {
	if response.StatusCode == http.StatusSwitchingProtocols {
		socket, ok := response.Body.(io.ReadWriteCloser)
		if !ok {
			return errors.New("the upgrade failed")
		}
		x.hidden.Header(response.Header)
		response.Status = "101 " + http.StatusText(response.StatusCode)
		response.Body = struct {
			io.Reader
			io.WriteCloser
		}{x.hidden.WebSocket(socket), socket}
		return nil
	}
	var plain io.Reader = response.Body
	switch encoding := strings.ToLower(strings.Join(response.Header["Content-Encoding"], ",")); encoding {
	case "", "identity":
	case "gzip", "x-gzip":
		response.Header.Del("Content-Encoding")
		response.Header.Del("Content-Length")
		plain, response.ContentLength = &gunzipper{packed: plain}, -1
	default:
		if x.in.Method != http.MethodHead {
			return spec.Errorf(spec.EgressFailed, "%s compressed its answer in a way that was not asked for, and that cannot be searched for secrets", x.to).
				WithHint("fetch it from a host that has no secret")
		}
	}
	response.Body = &maskedBody{readCloser{x.hidden.Reader(plain), response.Body}, response, &x.hidden}
	return nil
}

// gunzipper waits for the first read, so that a stream's headers are not held up.
type gunzipper struct {
	packed   io.Reader
	unpacked *gzip.Reader
}

func (g *gunzipper) Read(b []byte) (_ int, err error) {
	if g.unpacked == nil {
		if g.unpacked, err = gzip.NewReader(g.packed); err != nil {
			return 0, err
		}
	}
	return g.unpacked.Read(b)
}

// maskedBody also masks the trailers, which are there once it is closed.
type maskedBody struct {
	readCloser
	response *http.Response
	hidden   *mask.Set
}

func (b *maskedBody) Close() error {
	err := b.readCloser.Close()
	b.hidden.Header(b.response.Trailer)
	return err
}

// maskedWriter masks the headers of the response, and of the interim ones
// before it, which are seen nowhere else.
type maskedWriter struct {
	http.ResponseWriter
	hidden *mask.Set
}

func (w *maskedWriter) WriteHeader(status int) {
	w.hidden.Header(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

func (w *maskedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// withoutQuotes replaces an error that may quote the response, if there are secrets to hide.
// net/http's errors do quote it, and may cut a secret short, so that the mask would miss it.
func (x *exchange) withoutQuotes(err error) error {
	_, ours := errors.AsType[*spec.Error](err)
	_, network := errors.AsType[*net.OpError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	if x.hidden.Empty() || ours || network || certificate {
		return err
	}
	return spec.Errorf(spec.EgressFailed, "%s gave no well-formed answer", x.to)
}
