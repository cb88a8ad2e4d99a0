package pull

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"realm/internal/imagestore"
	it "realm/internal/imagetest"
	"realm/spec"
)

// user has an empty store, and no login.
type user struct {
	*testing.T
	home  string
	store imagestore.Store
}

func newUser(t *testing.T) user {
	home := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "DOCKER_CONFIG"} {
		t.Setenv(variable, home)
	}
	t.Setenv("REGISTRY_AUTH_FILE", "")
	return user{t, home, imagestore.In(home)}
}

func (u user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u user) write(name, content string) {
	u.must(errors.Join(os.MkdirAll(filepath.Dir(u.home+name), 0o700), os.WriteFile(u.home+name, []byte(content), 0o700)))
}

func (u user) pull(name string, ifMissing bool) (imagestore.Pin, error) {
	return Pull(u.Context(), u.store, Options{Name: name, IfMissing: ifMissing, Progress: &Progress{Out: u.Output()}})
}

// finds requires that a name is pinned to the image of this version.
func (u user) finds(name, version string) {
	u.Helper()
	image, err := u.store.Open(name)
	u.must(err)
	defer image.Close()
	if got, _ := os.ReadFile(image.Root + "/version"); string(got) != version || image.Env["VERSION"] != version {
		u.Errorf("%s has %q and %v, want %q", name, got, image.Env, version)
	}
}

func (u user) pulls(name, version string) imagestore.Pin {
	u.Helper()
	pin, err := u.pull(name, false)
	u.must(err)
	u.finds(name, version)
	return pin
}

// refuses also requires that the store gains no image.
func (u user) refuses(name string, code spec.Code, part string) {
	u.Helper()
	before := u.store.List()
	if _, err := u.pull(name, false); spec.CodeOf(err) != code || !strings.Contains(err.Error(), part) {
		u.Errorf("%s: got %v, want %s with %q", name, err, code, part)
	}
	if _, err := os.Stat(string(u.store) + "/scratch"); !slices.Equal(before, u.store.List()) || !errors.Is(err, fs.ErrNotExist) {
		u.Errorf("%s left %v, and its scratch folder: %v", name, u.store.List(), err)
	}
}

func versioned(t *testing.T, version string, options ...tarball.LayerOption) v1.Image {
	return it.Image(t, []string{"VERSION=" + version}, it.Layer(t, it.Tar(t, it.File("version", version)), options...))
}

func forPlatforms(t *testing.T, platforms ...v1.Platform) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, p := range platforms {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: versioned(t, p.String()), Descriptor: v1.Descriptor{Platform: &p}})
	}
	return index
}

func TestRegistryImagesOfEachForm(t *testing.T) {
	u, registry := newUser(t), it.NewRegistry(t)
	u.pulls("docker://"+registry.Push("a:gzip", versioned(t, "gzip")), "gzip")
	u.pulls(registry.Push("a:zstd", versioned(t, "zstd", tarball.WithCompression(compression.ZStd))), "zstd")

	other, newer := v1.Platform{OS: "linux", Architecture: "s390x"}, platform
	newer.Variant = "v9"
	index := forPlatforms(t, other, newer, platform)
	if pin := u.pulls(registry.Push("a:all", index), platform.String()); pin.Digest != it.Digest(t, index) {
		t.Errorf("the pin is %+v", pin)
	}
	u.pulls(registry.Host+"/a@"+it.Digest(t, index), platform.String())
	u.refuses(registry.Push("a:other", forPlatforms(t, other)), spec.ImageInvalid, "no image for")
	u.refuses(registry.Push("a:arch", it.WithConfig(t, versioned(t, "x"), func(c *v1.ConfigFile) { c.Architecture = "s390x" })), spec.ImageInvalid, "s390x")
}

func TestSpellingsShareOnePin(t *testing.T) {
	u, registry := newUser(t), it.NewRegistry(t)
	long, short := registry.Push("a:latest", versioned(t, "one")), registry.Host+"/a"
	u.pulls(long, "one")
	registry.Push("a:latest", versioned(t, "two"))
	_, err := u.pull(short, true)
	u.must(err)
	u.finds(short, "one")
	u.pulls(short, "two")
	u.finds(long, "two")
}

func TestPullsSideBySideDownloadOnce(t *testing.T) {
	u, registry := newUser(t), it.NewRegistry(t)
	name := registry.Push("a:1", versioned(t, "one"))
	var pulls sync.WaitGroup
	for range 8 {
		pulls.Go(func() {
			if _, err := u.pull(name, true); err != nil {
				t.Error(err)
			}
		})
	}
	pulls.Wait()
	if u.finds(name, "one"); registry.Requests("/blobs/") != 2 {
		t.Errorf("a config and a layer took %d requests", registry.Requests("/blobs/"))
	}
}

// rewrite changes the answers to requests whose path has this part.
func rewrite(part string, change func(w http.ResponseWriter, body []byte)) it.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if !strings.Contains(r.URL.Path, part) {
			registry.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		registry.ServeHTTP(answer, r)
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		change(w, answer.Body.Bytes())
	}
}

func TestEveryDigestIsChecked(t *testing.T) {
	u, registry, image := newUser(t), it.NewRegistry(t), versioned(t, "one")
	name := registry.Push("a:1", mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image}))
	manifest, err := image.Manifest()
	u.must(err)
	for _, digest := range []string{it.Digest(t, image), manifest.Config.Digest.String(), manifest.Layers[0].Digest.String()} {
		registry.Intercept(rewrite(digest, func(w http.ResponseWriter, body []byte) {
			body[len(body)/2] ^= 1
			_, _ = w.Write(body)
		}))
		u.refuses(name, spec.ImageInvalid, digest)
	}
	registry.Intercept(nil)
	u.pulls(name, "one")

	// A download that was kept, and has been damaged since.
	u.must(os.WriteFile(string(u.store)+"/blobs/"+manifest.Layers[0].Digest.Hex, []byte("damaged"), 0o600))
	u.pulls(registry.Push("a:2", it.WithConfig(t, image, func(c *v1.ConfigFile) { c.Author = "another" })), "one")
}

// forged has the layers of one image under another's config.
type forged struct {
	v1.Image
	config []byte
}

func (f forged) RawConfigFile() ([]byte, error) { return f.config, nil }
func (f forged) ConfigName() (v1.Hash, error)   { return sum(f.config), nil }

func TestLayerMustBeTheOneThatTheConfigLists(t *testing.T) {
	u := newUser(t)
	config, err := versioned(t, "one").RawConfigFile()
	u.must(err)
	u.must(tarball.WriteToFile(u.home+"/a.tar", nil, &forged{versioned(t, "two"), config}))
	u.refuses(u.home+"/a.tar", spec.ImageInvalid, "does not match its digest")
}

func TestDownloadThatBreaksOffIsRepeated(t *testing.T) {
	u, registry, image := newUser(t), it.NewRegistry(t), versioned(t, "one")
	layers, err := image.Layers()
	u.must(err)
	var failures atomic.Int32
	registry.Intercept(rewrite(it.Digest(t, layers[0]), func(w http.ResponseWriter, body []byte) {
		if failures.Add(-1) < 0 {
			_, _ = w.Write(body)
			return
		}
		_, _ = w.Write(body[:10])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}))
	failures.Store(2*attempts - 1)
	name := registry.Push("a:1", image)
	u.refuses(name, spec.ImagePullFailed, "broke off")
	u.pulls(name, "one")
}

func TestOversizedImagesAreRefusedBeforeAnyLayer(t *testing.T) {
	u, registry := newUser(t), it.NewRegistry(t)
	layer := it.Layer(t, it.Tar(t))
	u.refuses(registry.Push("a:layers", it.Image(t, nil, slices.Repeat([]v1.Layer{layer}, maxLayers+1)...)), spec.LimitExceeded, "256 layers")
	u.refuses(registry.Push("a:env", it.Image(t, []string{"A=" + strings.Repeat("a", maxEnvBytes)}, layer)), spec.LimitExceeded, "variables")
	name := registry.Push("a:1", it.Image(t, nil, layer))
	for part, change := range map[string]func([]byte) []byte{
		"64 GiB": func(body []byte) []byte {
			return bytes.ReplaceAll(body, []byte(`"size":`), []byte(`"size":100000000000`))
		},
		"8 MiB": func(body []byte) []byte { return append(body, bytes.Repeat([]byte(" "), maxJSONBytes)...) },
	} {
		registry.Intercept(rewrite("/manifests/", func(w http.ResponseWriter, body []byte) { _, _ = w.Write(change(body)) }))
		u.refuses(name, spec.LimitExceeded, part)
	}
	if n := registry.Requests(it.Digest(t, layer)); n != 0 {
		t.Errorf("the layer was asked for %d times", n)
	}
}

func TestLoginsOfDockerAndPodman(t *testing.T) {
	registry := it.NewRegistry(t)
	name, login := registry.Push("team/a:1", versioned(t, "one")), registry.RequireLogin("me", "hunter2")
	for _, files := range []map[string]string{
		{"/config.json": login},
		{"/config.json": "{}", "/containers/auth.json": strings.Replace(login, registry.Host, registry.Host+"/team", 1)},
		{"/config.json": `{"credsStore": "test"}`, "/docker-credential-test": "#!/bin/sh\necho '{\"Username\": \"me\", \"Secret\": \"hunter2\"}'"},
	} {
		u := newUser(t)
		t.Setenv("PATH", u.home)
		u.refuses(name, spec.ImagePullFailed, "401")
		for path, content := range files {
			u.write(path, content)
		}
		u.pulls(name, "one")
	}
}

func TestLoginIsTradedForAToken(t *testing.T) {
	u, registry := newUser(t), it.NewRegistry(t)
	name := registry.Push("a:1", versioned(t, "one"))
	u.write("/config.json", registry.RequireLogin("me", "hunter2"))
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && password == "hunter2":
			_, _ = w.Write([]byte(`{"token": "granted"}`))
		case r.Header.Get("Authorization") == "Bearer granted":
			next.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+registry.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	u.pulls(name, "one")
}

type unreached struct{}

var errReached = errors.New("reached")

func (unreached) RoundTrip(*http.Request) (*http.Response, error) { return nil, errReached }

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	for url, allowed := range map[string]bool{"http://127.0.0.1:5000": true, "http://[::1]": true, "https://10.0.0.1": true, "http://10.0.0.1": false, "http://registry.example.com": false} {
		if _, err := (guarded{unreached{}}).RoundTrip(httptest.NewRequest(http.MethodGet, url, nil)); errors.Is(err, errReached) != allowed {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestLayoutsAndArchives(t *testing.T) {
	u := newUser(t)
	dir, err := layout.Write(u.home+"/lay:out", empty.Index)
	u.must(err)
	tagged := func(tag string) layout.Option {
		return layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag})
	}
	u.must(dir.AppendImage(versioned(t, "one"), tagged("one")))
	u.pulls(string(dir), "one")
	u.must(dir.AppendIndex(forPlatforms(t, platform), tagged("two")))
	u.refuses(string(dir), spec.ImagePullFailed, "one, two")
	u.pulls("oci:"+string(dir)+":two", platform.String())
	u.must(dir.AppendImage(versioned(t, "three"), tagged("three")))
	u.must(exec.Command("tar", "-C", string(dir), "-cf", u.home+"/oci.tar", ".").Run())
	u.pulls("oci-archive:"+u.home+"/oci.tar:three", "three")

	var saved bytes.Buffer
	zipped := gzip.NewWriter(&saved)
	u.must(errors.Join(tarball.MultiWrite(map[name.Tag]v1.Image{
		name.MustParseReference("example.com/a:4").(name.Tag): versioned(t, "four"),
		name.MustParseReference("example.com/a:5").(name.Tag): versioned(t, "five"),
	}, zipped), zipped.Close()))
	u.write("/saved.tar.gz", saved.String())
	u.pulls(u.home+"/saved.tar.gz:example.com/a:4", "four")
	u.pulls("docker-archive:"+u.home+"/saved.tar.gz:a:5", "five")
	u.refuses(u.home+"/saved.tar.gz:a:6", spec.ImagePullFailed, "example.com/a:4")
}

// A second `podman push` to a layout adds an entry, and leaves the old one first.
func TestNoGuessAmongImagesOfOneName(t *testing.T) {
	u, one, two := newUser(t), versioned(t, "one"), versioned(t, "two")
	dir, err := layout.Write(u.home+"/layout", forPlatforms(t, v1.Platform{OS: "linux", Architecture: "s390x"}, platform))
	u.must(err)
	u.pulls(string(dir), platform.String())
	u.must(dir.AppendImage(two, layout.WithPlatform(platform)))
	u.refuses(string(dir), spec.ImagePullFailed, "several images")

	dir, err = layout.Write(u.home+"/untagged", empty.Index)
	u.must(errors.Join(err, dir.AppendImage(one), dir.AppendImage(one)))
	u.pulls(string(dir), "one")
	u.must(dir.AppendImage(two))
	u.refuses(string(dir), spec.ImagePullFailed, "several images")

	untagged := map[name.Reference]v1.Image{}
	for _, image := range []v1.Image{one, two} {
		ref, err := name.NewDigest("example.com/a@" + it.Digest(t, image))
		u.must(err)
		untagged[ref] = image
	}
	u.must(tarball.MultiRefWriteToFile(u.home+"/saved.tar", untagged))
	u.refuses(u.home+"/saved.tar", spec.ImagePullFailed, "several images")
}

func TestUnfitLayoutsAndArchives(t *testing.T) {
	u, image := newUser(t), versioned(t, "one")
	dir, err := layout.Write(u.home+"/layout", empty.Index)
	u.must(errors.Join(err, dir.AppendImage(image)))
	manifest, err := image.Manifest()
	u.must(err)
	blob := string(dir) + "/" + blobPath(manifest.Layers[0])
	u.must(errors.Join(os.Rename(blob, u.home+"/elsewhere"), os.Symlink(u.home+"/elsewhere", blob)))
	u.refuses(string(dir), spec.ImageInvalid, "escapes")
	u.must(errors.Join(os.Remove(blob), syscall.Mkfifo(blob, 0o600)))
	u.refuses(string(dir), spec.ImageInvalid, "not a regular file")
	u.refuses(blob, spec.ImageInvalid, "not a regular file")
	u.must(errors.Join(os.Remove(blob), os.WriteFile(blob, []byte("damaged"), 0o600)))
	u.refuses(string(dir), spec.ImageInvalid, "does not match")

	u.write("/docker-dir.tar", string(it.Tar(t, it.File("manifest.json", `{"schemaVersion": 2}`))))
	u.refuses(u.home+"/docker-dir.tar", spec.ImageInvalid, "is not a saved image's")
	u.write("/text", strings.Repeat("no archive", 100))
	u.refuses(u.home+"/text", spec.ImageInvalid, "not a tar archive")
	u.write("/root.tar", string(it.Tar(t, it.File("bin/sh", ""))))
	u.refuses(u.home+"/root.tar", spec.ImageInvalid, "neither")
	u.write("/loop.tar", string(it.Tar(t, it.Symlink("manifest.json", "manifest.json"), it.Symlink("index.json", u.home+"/layout/index.json"))))
	u.refuses(u.home+"/loop.tar", spec.ImageInvalid, "neither")
}
