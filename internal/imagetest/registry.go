package imagetest

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Registry is a registry on loopback, which ends with the test.
type Registry struct {
	// Host is its address.
	Host string

	t testing.TB
	// pushHost reaches the same images past Intercept.
	pushHost string

	mu        sync.Mutex
	requests  []string
	intercept Interceptor
}

// Interceptor answers a request itself, or has the registry do so.
type Interceptor func(w http.ResponseWriter, r *http.Request, registry http.Handler)

// NewRegistry starts one that is empty.
func NewRegistry(t testing.TB) *Registry {
	r := &Registry{t: t}
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	serve := func(h http.Handler) string {
		server := httptest.NewServer(h)
		t.Cleanup(func() {
			server.CloseClientConnections()
			server.Close()
		})
		return server.Listener.Addr().String()
	}
	r.pushHost = serve(handler)
	r.Host = serve(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.requests = append(r.requests, request.URL.Path)
		intercept := r.intercept
		r.mu.Unlock()
		if intercept == nil {
			handler.ServeHTTP(w, request)
		} else {
			intercept(w, request, handler)
		}
	}))
	return r
}

// Push stores an image or an index as repository:tag, and returns its reference.
func (r *Registry) Push(tagged string, image remote.Taggable) string {
	r.t.Helper()
	ref, err := name.ParseReference(r.pushHost + "/" + tagged)
	must(r.t, err)
	must(r.t, remote.Push(ref, image))
	return r.Host + "/" + tagged
}

// Intercept sets what sees each request first. It may be nil.
func (r *Registry) Intercept(intercept Interceptor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = intercept
}

// Requests counts those whose path has this part.
func (r *Registry) Requests(part string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, path := range r.requests {
		if strings.Contains(path, part) {
			n++
		}
	}
	return n
}

// RequireLogin refuses requests without this password, and returns a config
// file, in the form of Docker and Podman, that has it.
func (r *Registry) RequireLogin(user, password string) (config string) {
	r.Intercept(func(w http.ResponseWriter, request *http.Request, registry http.Handler) {
		if u, p, _ := request.BasicAuth(); u == user && p == password {
			registry.ServeHTTP(w, request)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.Host, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}
