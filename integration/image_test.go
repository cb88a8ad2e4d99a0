package integration

import (
	"archive/tar"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"realm/integration/internal/rig"
	"realm/internal/imagestore"
	it "realm/internal/imagetest"
	"realm/spec"
)

func layerOf(t testing.TB, entries ...it.Entry) v1.Layer { return it.Layer(t, it.Tar(t, entries...)) }

// versioned is an image whose /etc/version has this text.
func versioned(t testing.TB, system v1.Layer, version string) v1.Image {
	return it.Image(t, nil, system, layerOf(t, it.File("etc/version", version)))
}

func listImages(r *rig.Rig) (images []imagestore.Listed) {
	r.Ctl("image", "list", "--json").OK().JSON(&images)
	return images
}

func TestImageOfGlibcHasEveryGuard(t *testing.T) {
	const bundle = "/etc/ssl/certs/ca-certificates.crt"
	image := it.Image(t, []string{"PATH=/opt/tool/bin:/usr/bin", "FROM_IMAGE=a b", "BOTH=image", "HOME=/root", "REALM=0", "GOPATH=/go"},
		layerOf(t, it.Glibc(t, "sh", "bash", "cat", "grep", "id", "tr")...),
		layerOf(t, it.Program("opt/tool/bin/tool", "#!/bin/bash\necho tool\n"), it.File("root/.tool/data", "data").WithMode(0o600), it.File("var/lib/db", "db")),
		layerOf(t, it.File(bundle, it.Read(t, bundle))))
	name := it.NewRegistry(t).Push("team/glibc:1", image)
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"image": name, "env": map[string]string{"BOTH": "policy", "PATH": "/first:/usr/bin"},
			"egressAllow": []any{map[string]any{"host": "api.example.com", "port": 443, "methods": []string{"GET"}}}})
		r.Write(".env", "TOKEN=s3cret")
		r.Inside(`cat /etc/os-release /var/lib/db /root/.tool/data; tool; id -u`).Prints("ID=glibc\ndbdatatool\n"+r.Host("id -u").Text()).Says("downloading 3 layers", "100%")
		r.Inside(`echo "$FROM_IMAGE,$BOTH,$HOME,$REALM,$GOPATH"; grep -c :/bin/bash /etc/passwd`).Prints("a b,policy,/home/sandbox,1,/home/sandbox/go:/go\n1").Omits("pulling")
		r.Inside("echo $PATH").Prints("/first:/opt/tool/bin:/usr/bin:/.realm/bin")
		r.Denied("test -e /usr/bin/git")
		r.Inside("git status").Exits(127).Says(`"git" is on the user's PATH, but not in the image`)
		r.Denied("cat .env")
		r.Denied("echo x >.envrc")
		r.Inside(`grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status | tr -d '\t'`).Prints("CapEff:0000000000000000\nNoNewPrivs:1\nSeccomp:2")
		for _, path := range []string{"/bin/new", "/opt/new", "/etc/os-release", "/var/lib/db", "/root/new", "/new", "/.realm/image/new"} {
			r.Inside(`echo >>"$1"`, path).Exits(2).Says("cannot create")
		}

		// The image's roots gain the session's, with which the proxy reads requests.
		r.Inside(`grep -c BEGIN "$1"`, bundle).Prints(r.Host(`echo $(($(grep -c BEGIN "$1") + 1))`, bundle).Text())

		status := r.Status()
		if want := (spec.ImageStatus{Name: name, Digest: it.Digest(t, image)}); !status.WriteGate.Active || status.Image == nil || *status.Image != want {
			t.Errorf("the status is %+v, with the image %+v", status, status.Image)
		}
		r.Ctl("status").OK().Says(name, it.Digest(t, image))

		r.Inside("echo made >made").OK()
		r.Ctl("undo", "--yes").OK()
		r.Host("test -e made").Fails()

		r.Ctl("fork", "new", "try").OK()
		r.Ctl("exec", "--fork", "try", "--", "sh", "-c", "cat /etc/os-release >forked").OK()
		r.Host("test -e forked").Fails()
		r.Ctl("fork", "accept", "try").OK()
		r.Host("cat forked").Prints("ID=glibc")
	})
}

func TestImageOfMuslFromAnArchive(t *testing.T) {
	image := it.Image(t, nil, layerOf(t, it.Musl(t)...))
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("served")) }))
		defer site.Close()
		rig.Must(t, tarball.WriteToFile(r.Base+"/musl.tar", nil, image))
		r.Write(r.Base+"/shown/file", "shown")
		r.SetPolicy(map[string]any{"image": "docker-archive:" + r.Base + "/musl.tar", "mounts": []spec.Mount{{Source: r.Base + "/shown", Target: "/usr/share/shown"}}})
		r.Ctl("run", "--", "sh", "-c", "hello; cat /etc/os-release /usr/share/shown/file").Prints("hello from musl\nID=musl\nshown")

		r.Inside(`no_proxy= wget -qO- "$1"`, site.URL).Fails()
		r.Ctl("allow", "--host-port", site.URL[strings.LastIndex(site.URL, ":")+1:]).OK()
		r.Inside(`wget -Y off -qO- "$1"`, site.URL).Prints("served")
	})
}

func TestImageIsPinnedSharedAndPruned(t *testing.T) {
	system := layerOf(t, it.BusyBox(t)...)
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		registry := it.NewRegistry(t)
		name, other := registry.Push("dev:latest", versioned(t, system, "one")), r.Mkdir(r.Home+"/other")
		r.SetPolicy(map[string]any{"image": name, "workspaceRoots": []string{r.Workspace, other}})
		login := registry.RequireLogin("me", "hunter2")
		r.Ctl("run", "--", "true").Refused(spec.ImagePullFailed).Says("docker login")
		if status := r.Status(); status.ShimPid != 0 {
			t.Errorf("a session is left: %+v", status)
		}
		r.Write(r.Home+"/.docker/config.json", login)
		r.Inside("cat /etc/version").Prints("one").Omits("hunter2")

		registry.Push("dev:latest", versioned(t, system, "two"))
		asked := registry.Requests("/")
		r.Ctl("run", "--workspace", other, "--", "cat", "/etc/version").Prints("one")
		if registry.Requests("/") != asked {
			t.Error("a pinned image was looked up")
		}
		r.Ctl("image", "pull").OK().Says("now pinned", "downloading 1 layer")
		r.Ctl("run", "--workspace", other, "--", "cat", "/etc/version").Prints("two")

		r.Ctl("image", "prune").OK().Says("kept: a session runs on it")
		r.Ctl("image", "prune", "--all", "--dry-run").OK().Says(name, "would free")
		if images := listImages(r); len(images) != 2 || images[0].Name != name || images[0].Live || !images[1].Live {
			t.Errorf("the store has %+v", images)
		}
		r.Ctl("image", "prune", "--all").OK()
		r.Inside("cat /etc/version").Prints("one")
		r.Ctl("down").OK()
		r.Ctl("image", "prune").OK()
		r.Host(`find "$1"/images -type f`, r.State).Prints("")
	})
}

func TestMissingImageIsNeverTheHostsSystem(t *testing.T) {
	image := versioned(t, layerOf(t, it.BusyBox(t)...), "one")
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		host := it.NewRegistry(t).Host
		for name, code := range map[string]spec.Code{
			host + "/absent:1": spec.ImagePullFailed, r.Base + "/absent.tar": spec.ImagePullFailed,
			r.Mkdir(r.Base + "/empty"): spec.ImageInvalid, host + "/Not A Name": spec.SchemaInvalid, "./relative.tar": spec.SchemaInvalid,
		} {
			r.SetPolicy(map[string]any{"image": name})
			r.Ctl("exec", "--", "touch", "ran").Exits(125).Refused(code)
		}

		// What a command could have written is pulled only when the user says so.
		rig.Must(t, tarball.WriteToFile(r.Path("dev.tar"), nil, image))
		rig.Must(t, os.Symlink(r.Path("dev.tar"), r.Base+"/link"))
		r.SetPolicy(map[string]any{"image": r.Base + "/link:v2"})
		r.Ctl("exec", "--", "touch", "ran").Refused(spec.ImageMissing)
		r.SetPolicy(map[string]any{"image": r.Path("dev.tar")})
		r.Ctl("exec", "--", "touch", "ran").Refused(spec.ImageMissing).Says("realmctl image pull")
		r.Ctl("packages", "add", "realm-any").Refused(spec.ImageMissing)
		r.Host("test -e ran").Fails()
		held := startMCPWire(r, r.Command("realmctl", "mcp"))
		held.call("status", nil).has(mcpArgs{"state": "error"}).says("has not been pulled")
		r.Ctl("status").OK().Says("dev.tar", "has not been pulled")
		r.Ctl("image", "pull", "dev.tar").OK()
		r.Ctl("retry").OK()
		held.call("exec", mcpArgs{"argv": []string{"cat", "/etc/version"}}).says("one")
	})
}

func TestHostsSystemInPlaceOfAnImageIsNamed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		image := r.Base + "/dev.tar"
		r.Ctl("exec", "--", "true").OK().Omits("image")
		r.SetPolicy(map[string]any{"workspaces": map[string]any{r.Workspace: map[string]any{"image": image}}})
		r.Ctl("exec", "--", "true").OK().Says("does not run on the policy's image, " + image)
		startMCPWire(r, r.Command("realmctl", "mcp")).call("status", nil).says("does not run on the policy's image")
		r.Ctl("reload")
		r.Ctl("run", "--", "true").OK().Says("does not run on the policy's image")
		r.Ctl("down").OK()
		r.Ctl("--workspace", r.Mkdir(r.Path("sub")), "run", "--", "true").OK().Says("does not run on the image of " + r.Workspace)
	})
}

func TestOldImageInPlaceOfThePolicysIsNamed(t *testing.T) {
	system, registry := layerOf(t, it.BusyBox(t)...), it.NewRegistry(t)
	old, next := registry.Push("dev:1", versioned(t, system, "one")), registry.Push("dev:2", versioned(t, system, "two"))
	r := rig.New(t, rig.Ordinary())
	r.SetPolicy(map[string]any{"image": old})
	r.Inside("cat /etc/version").Prints("one").Omits("notice")
	r.SetPolicy(map[string]any{"image": old, "env": map[string]string{"A": "b"}})
	r.Inside("cat /etc/version").Prints("one").Omits("notice")
	r.SetPolicy(map[string]any{"image": next})
	r.Inside("cat /etc/version").Prints("one").Says("does not run on the policy's image, " + next)
	r.Ctl("down").OK()
	r.Inside("cat /etc/version").Prints("two").Omits("notice")
}

func TestKilledPullLeavesTheOldImageAndGoesOn(t *testing.T) {
	system, late := layerOf(t, it.BusyBox(t)...), layerOf(t, it.File("etc/version", "two"), it.File("noise", strings.Repeat(rand.Text(), 1000)))
	early := layerOf(t, it.File("etc/early", "early"))
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		registry := it.NewRegistry(t)
		r.SetPolicy(map[string]any{"image": registry.Push("dev:1", versioned(t, system, "one"))})
		r.Ctl("image", "pull").OK()
		registry.Push("dev:1", it.Image(t, nil, system, early, late))
		gone := make(chan struct{})
		registry.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			if !strings.HasSuffix(request.URL.Path, it.Digest(t, late)) {
				next.ServeHTTP(w, request)
				return
			}
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, request)
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
			_ = http.NewResponseController(w).Flush()
			<-request.Context().Done()
			close(gone)
		})
		pull := r.Command("realmctl", "image", "pull")
		r.Start(pull)
		rig.Eventually(t, "one layer whole and one in part", func() bool {
			parts, _ := filepath.Glob(r.State + "/images/v1/scratch/" + it.Digest(t, late)[len("sha256:"):] + "*")
			return len(parts) == 1 && r.Exists(r.State+"/images/v1/blobs/"+it.Digest(t, early)[len("sha256:"):])
		})
		rig.Must(t, pull.Process.Signal(syscall.SIGKILL))
		<-gone
		r.Ctl("run", "--", "cat", "/etc/version").Prints("one")

		registry.Intercept(nil)
		r.Ctl("image", "pull").OK()
		r.Ctl("run", "--", "cat", "/etc/early", "/etc/version").Prints("earlytwo")
		if n := registry.Requests(it.Digest(t, early)) + registry.Requests(it.Digest(t, system)); n != 2 || r.Exists(r.State+"/images/v1/scratch") {
			t.Errorf("two layers took %d requests, or the scratch folder is left", n)
		}
	})
}

func TestHostileImageReachesNothingOnTheHost(t *testing.T) {
	system := layerOf(t, it.BusyBox(t)...)
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		registry, outside := it.NewRegistry(t), r.Mkdir(r.Base+"/outside")
		r.Write(outside+"/secret", "s3cret")
		up := strings.Repeat("../", 20)
		for _, refused := range []it.Entry{it.File(up+outside+"/secret", "lost"), it.HardLink("etc/motd", outside+"/secret"), it.HardLink("etc/motd", up+outside+"/secret")} {
			r.Ctl("image", "pull", registry.Push("refused:1", it.Image(t, nil, system, layerOf(t, refused)))).Refused(spec.ImageInvalid)
		}
		r.Ctl("image", "list", "--json").Prints("[]")

		entries := []it.Entry{
			it.Symlink("out", outside), it.File("out/planted", "x"), it.File("out/.wh.secret", ""), it.File("out/.wh..wh..opq", ""),
			it.Symlink("up", up+outside), it.File("up/planted", "x"), it.Symlink("etc/motd", outside+"/secret"),
			it.Special("opt/disk", tar.TypeBlock, ""), it.Special("opt/pipe", tar.TypeFifo, ""), it.Program("opt/suid", "").WithMode(0o6777),
			it.File("etc/ld.so.preload", "/evil.so"), it.File("\x1b[2J", ""), it.File("\xff", ""), it.File(".realm/bin/realmctl", "fake"),
		}
		for _, name := range []string{"usr", "var", "proc", "sys", "dev", "home", "run", "etc/ssl", "etc/passwd", "etc/hosts"} {
			entries = append(entries, it.Symlink(name, outside))
		}
		r.SetPolicy(map[string]any{"image": registry.Push("hostile:1", it.Image(t, []string{"LD_PRELOAD=/evil.so", "=", "NUL=\x00"}, system, layerOf(t, entries...)))})
		r.Inside(`id -un >/tmp/x && echo x >~/x && echo x >x && test -d /proc/1 && test -c /dev/null && stat -c %a /opt/*`).Prints("755")
		for _, path := range []string{"/out/secret", "/up/secret", "/usr/secret", "/etc/motd", "/etc/ssl/secret"} {
			r.Inside(`cat "$1"`, path).Exits(1)
		}
		r.Host(`ls "$1"; cat "$1"/secret; find "$2"/images ! -type f ! -type d ! -type l -o ! -type l -perm /7022`, outside, r.State).Prints("secret\ns3cret")
	})
}
