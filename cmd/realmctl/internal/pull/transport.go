package pull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// stallLimit is how long a registry may send nothing. A pull holds the store's lock, so a
// stalled one would block all others.
const stallLimit = time.Minute

var (
	errBrokeOff = errors.New("the download broke off")
	errLogin    = errors.New("cannot read your registry login")
)

// guarded gives up on a registry that stalls, and allows plain HTTP only on loopback.
// go-containerregistry would also use plain HTTP for any private address, and so send the login unencrypted.
type guarded struct{ http.RoundTripper }

func (g guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	if host := request.URL.Hostname(); request.URL.Scheme != "https" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, errors.New("plain HTTP is used only on loopback")
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("the registry sent nothing for %v", stallLimit)) })
	response, err := g.RoundTripper.RoundTrip(request.WithContext(ctx))
	if err != nil {
		timer.Stop()
		cancel(nil)
		return nil, err
	}
	response.Body = &watched{response.Body, timer, cancel}
	return response, nil
}

type watched struct {
	io.ReadCloser
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (w *watched) Read(p []byte) (int, error) {
	w.timer.Reset(stallLimit)
	n, err := w.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", errBrokeOff, err)
	}
	return n, err
}

func (w *watched) Close() error {
	defer w.cancel(nil)
	w.timer.Stop()
	return w.ReadCloser.Close()
}

// logins finds a registry's login in Docker's config, and failing that in Podman's.
// go-containerregistry reads Podman's only where Docker has no config at all.
type logins struct{}

func (logins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	found, err := authn.DefaultKeychain.Resolve(target)
	for _, path := range []string{
		os.Getenv("REGISTRY_AUTH_FILE"),
		os.Getenv("XDG_RUNTIME_DIR") + "/containers/auth.json",
		cmp.Or(os.Getenv("XDG_CONFIG_HOME"), os.Getenv("HOME")+"/.config") + "/containers/auth.json",
	} {
		if err == nil && found == authn.Anonymous && filepath.IsAbs(path) {
			found, err = podmanLogin(path, target)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errLogin, err)
	}
	return found, nil
}

func podmanLogin(path string, target authn.Resource) (authn.Authenticator, error) {
	f, err := os.Open(path)
	if err != nil {
		return authn.Anonymous, nil
	}
	defer f.Close()
	file, err := config.LoadFromReader(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// A login may be for a repository, a namespace or a whole registry, so try the most specific
	// first. Podman may spell a registry's name shorter, such as docker.io, so each key is normalized.
	for scope := target.String(); scope != "."; scope = filepath.Dir(scope) {
		for key, login := range file.AuthConfigs {
			host, below, _ := strings.Cut(key, "/")
			if registry, err := name.NewRegistry(host, name.StrictValidation); err == nil && filepath.Join(registry.Name(), below) == scope {
				return authn.FromConfig(authn.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken}), nil
			}
		}
	}
	return authn.Anonymous, nil
}
