package integration

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"realm/integration/internal/rig"
)

// debFile is an entry of a package. A name that ends in a slash is a folder.
type debFile struct {
	tar.Header
	content string
}

func shipped(name, content string) debFile {
	return debFile{tar.Header{Name: name, Mode: 0o755}, content}
}

func shippedLink(name, target string) debFile {
	return debFile{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
}

// aptRepo is the only source that the rig's user has, served on loopback.
type aptRepo struct {
	*rig.Rig
	dir, url, index string
}

func newAptRepo(r *rig.Rig) *aptRepo {
	a := &aptRepo{Rig: r, dir: r.Mkdir(r.Base + "/repo")}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// The files change more than once a second.
		request.Header.Del("If-Modified-Since")
		http.FileServer(http.Dir(a.dir)).ServeHTTP(w, request)
	}))
	r.T.Cleanup(server.Close)
	a.url = server.URL
	a.source("[trusted=yes] " + a.url)
	etc := r.Mkdir(r.Base + "/apt")
	r.Write(etc+"/apt.conf.d/hook", fmt.Sprintf(`APT::Update::Post-Invoke { "touch %s/hook-ran"; };`, r.Base))
	r.Env = append(r.Env, "APT_CONFIG="+r.Write(etc+"/config", fmt.Sprintf("Dir::Etc %q;\n", etc)))
	r.Mkdir(etc + "/sources.list.d")
	r.Mkdir(etc + "/preferences.d")
	return a
}

func (a *aptRepo) source(where string) { a.Write(a.Base+"/apt/sources.list", "deb "+where+" ./\n") }

func (a *aptRepo) tarOf(files ...debFile) string {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, f := range files {
		f.Size = int64(len(f.content))
		rig.Must(a.T, w.WriteHeader(&f.Header))
		_, err := w.Write([]byte(f.content))
		rig.Must(a.T, err)
	}
	rig.Must(a.T, w.Close())
	return packed.String()
}

// publish adds version 1:1.0 of a package, and returns its file. fields are further lines of its description.
func (a *aptRepo) publish(name, fields, postinst string, files ...debFile) string {
	control := "Package: " + name + "\nVersion: 1:1.0\nArchitecture: all\nMaintainer: Test <test@example.com>\nDescription: a test's\n" + fields
	controls := []debFile{shipped("./control", control)}
	if postinst != "" {
		controls = append(controls, shipped("./postinst", postinst))
	}
	deb := "!<arch>\n"
	for _, member := range [][2]string{{"debian-binary", "2.0\n"}, {"control.tar", a.tarOf(controls...)}, {"data.tar", a.tarOf(files...)}} {
		deb += fmt.Sprintf("%-16s%-12d%-6d%-6d%-8d%-10d`\n%s", member[0], 0, 0, 0, 100644, len(member[1]), member[1])
	}
	a.index += fmt.Sprintf("%sFilename: ./%s.deb\nSize: %d\nSHA256: %x\n\n", control, name, len(deb), sha256.Sum256([]byte(deb)))
	a.Write(a.dir+"/Packages", a.index)
	a.Write(a.dir+"/Release", fmt.Sprintf("Date: Thu, 01 Jan 2015 00:00:00 UTC\nSHA256:\n %x %d Packages\n", sha256.Sum256([]byte(a.index)), len(a.index)))
	return a.Write(a.dir+"/"+name+".deb", deb)
}

// publishScript adds a package with a program of its name, which prints that name.
func (a *aptRepo) publishScript(name, fields string, more ...debFile) string {
	return a.publish(name, fields, "", append(more, shipped("./usr/bin/"+name, "#!/bin/sh\necho "+name+"\n"))...)
}

// publishGreeter adds a library, its headers, and a program that needs it.
func (a *aptRepo) publishGreeter() {
	build := a.Mkdir(a.Base + "/build")
	a.Write(build+"/greet.c", `const char *greet(void) { return "hello"; }`)
	a.Write(build+"/main.c", "#include <stdio.h>\nconst char *greet(void);\nint main(void) { puts(greet()); }")
	triplet := a.Host(`cd "$1" && cc -shared -fPIC -Wl,-soname,librealmgreet.so.1 greet.c -o librealmgreet.so && cc main.c -L. -lrealmgreet -o greet && cc -print-multiarch`, build).OK().Text()
	// Under /lib and /bin, which most systems have merged into /usr.
	a.publish("librealmgreet1", "Depends: libc6\n", "", shipped("./lib/"+triplet+"/librealmgreet.so.1", a.Read(build+"/librealmgreet.so")))
	a.publish("librealmgreet-dev", "Depends: librealmgreet1\n", "",
		shipped("./usr/include/realmgreet/greet.h", "const char *greet(void);\n"),
		shippedLink("./usr/lib/"+triplet+"/librealmgreet.so", "/lib/"+triplet+"/librealmgreet.so.1"),
		shipped("./usr/lib/"+triplet+"/pkgconfig/realmgreet.pc", "Name: g\nDescription: g\nVersion: 1\nCflags: -I/usr/include/realmgreet\nLibs: -lrealmgreet\n"))
	a.publish("realm-greet", "Depends: librealmgreet1\nRecommends: librealmgreet-dev\n", strings.Join([]string{
		"#!/bin/sh", "touch " + a.Base + "/script-ran", "adduser --system greeter",
		"update-alternatives --install /usr/bin/realm-hi realm-hi \\", "  /bin/realm-greet 50", "",
	}, "\n"),
		shipped("./bin/realm-greet", a.Read(build+"/greet")), shipped("./etc/realm-greet.conf", "loud\n"), shipped("./opt/greet/data", "data\n"),
		shipped("./etc/alternatives/realm-note", "note\n"), shippedLink("./etc/realm-greet.link", "realm-greet.conf"), shipped("./etc/passwd", "replaced\n"))
}
