package integration

import (
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"realm/integration/internal/rig"
	it "realm/internal/imagetest"
	"realm/spec"
)

// tunnelTo starts a proxy that leads every CONNECT to one address, whatever it names.
func tunnelTo(t *testing.T, address string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", address)
		if err != nil {
			t.Error(err)
			return
		}
		defer server.Close()
		w.WriteHeader(http.StatusOK)
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer client.Close()
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestImageComesOverHTTPSThroughTheUsersProxy(t *testing.T) {
	registry := it.NewRegistry(t)
	registry.Push("dev:1", versioned(t, layerOf(t, it.BusyBox(t)...), "one"))
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host}))
	front.EnableHTTP2, front.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	front.StartTLS()
	t.Cleanup(front.Close)
	proxy := tunnelTo(t, front.Listener.Addr().String())
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Env = append(r.Env, "HTTPS_PROXY="+proxy)
		r.SetPolicy(map[string]any{"image": "registry.example.com/dev:1"})
		r.Ctl("run", "--", "true").Refused(spec.ImagePullFailed).Says("unknown authority", "SSL_CERT_FILE")
		r.Env = append(r.Env, "SSL_CERT_FILE="+r.Write(r.Home+"/authority.pem", string(authority)))
		r.Ctl("image", "pull", "registry.other.example/dev:1").Refused(spec.ImagePullFailed).Says("not registry.other.example").Omits("SSL_CERT_FILE")
		r.Ctl("run", "--", "cat", "/etc/version").Prints("one")
	})
}
