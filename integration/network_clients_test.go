package integration

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"net/http/cgi"
	"testing"

	"realm/integration/internal/rig"
)

func zipOf(t testing.TB, files map[string]string) string {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for name, content := range files {
		w, err := archive.Create(name)
		rig.Must(t, err)
		fmt.Fprint(w, content)
	}
	rig.Must(t, archive.Close())
	return b.String()
}

// newRegistry serves one package, greet, in each client's protocol.
func newRegistry(r *rig.Rig) localSite {
	www := r.Mkdir(r.Base + "/www")
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(www)))
	mux.Handle("/git/", &cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Root: "/git", Env: []string{
		"GIT_PROJECT_ROOT=" + www, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + r.Write(www+"/gitconfig", "[safe]\ndirectory = *\n"),
	}})
	site := newLocalSite(r, true, mux)
	for path, content := range map[string]string{
		"hello":                "hello",
		"package/package.json": `{"name": "greet", "version": "1.0.0"}`,
		"package/index.js":     `module.exports = "hello"`,
		"package/Cargo.toml":   "[package]\nname = \"greet\"\nversion = \"1.0.0\"\n",
		"package/src/lib.rs":   "",
		"npm/greet": `{"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "greet", "version": "1.0.0", "dist": {"tarball": "` + site.url + `/greet.tgz"}}}}`,
		"go/example.com/greet/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"go/example.com/greet/@v/v1.0.0.mod":  "module example.com/greet\n",
		"go/example.com/greet/@v/v1.0.0.zip":  zipOf(r.T, map[string]string{"example.com/greet@v1.0.0/hello": "hello"}),
		"simple/greet/greet-1.0-py3-none-any.whl": zipOf(r.T, map[string]string{
			"greet.py":                     "print('hello')",
			"greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
			"greet-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"greet-1.0.dist-info/RECORD":   "",
		}),
	} {
		r.Write(www+"/"+path, content)
	}
	r.Host(`cd "$1" && tar czf greet.tgz package && cd package && git init -q && git add . && git commit -qm hello`, www).OK()
	return site
}

const javaFetch = `public class Fetch {
	public static void main(String[] args) throws Exception {
		var roots = java.security.KeyStore.getInstance("PKCS12");
		roots.load(null, null);
		roots.setCertificateEntry("ca", java.security.cert.CertificateFactory.getInstance("X.509").generateCertificate(new java.io.FileInputStream(args[1])));
		var trust = javax.net.ssl.TrustManagerFactory.getInstance("PKIX");
		trust.init(roots);
		var tls = javax.net.ssl.SSLContext.getInstance("TLS");
		tls.init(null, trust.getTrustManagers(), null);
		javax.net.ssl.SSLContext.setDefault(tls);
		java.net.URI.create(args[0]).toURL().openStream().transferTo(System.out);
	}
}`

// Each client is told only where its registry is and whom to trust, never of the proxy.
func TestEgressClientsOverHTTPS(t *testing.T) {
	clients := map[string]string{
		"curl":   `curl -fsS --cacert "$2" "$1/hello"`,
		"socks5": `curl -fsS --cacert "$2" -x "socks5h://${all_proxy#http://}" "$1/hello"`,
		"git":    `git -c http.sslCAInfo="$2" clone -q "$1/git/package" && git -C package log --format=%s`,
		"npm": `echo {} > package.json && npm install greet --registry "$1/npm/" --cafile "$2" --no-audit --no-update-notifier --fetch-retries 0 >&2 &&
			node -p 'require("greet")'`,
		"fetch": `NODE_EXTRA_CA_CERTS="$2" node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' "$1/hello"`,
		"go": `export SSL_CERT_FILE="$2" GOPROXY="$1/go" GOSUMDB=off GOTOOLCHAIN=local GOMODCACHE="$HOME/mod"
			go mod download example.com/greet@v1.0.0 && cat "$GOMODCACHE/example.com/greet@v1.0.0/hello"`,
		"pip": `python3 -m pip install -q greet --target lib --index-url "$1/simple/" --cert "$2" --retries 0 --disable-pip-version-check &&
			python3 lib/greet.py`,
		"cargo": `mkdir -p src && : > src/lib.rs && printf '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\ngreet = { git = "%s" }\n' "$1/git/package" > Cargo.toml &&
			CARGO_HTTP_CAINFO="$2" CARGO_NET_RETRY=0 cargo fetch && git -C ~/.cargo/git/checkouts/package-*/*/ log --format=%s`,
		"java": `java -XX:TieredStopAtLevel=1 Fetch.java "$1/hello" "$2"`,
	}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		site := newRegistry(r)
		r.Write("Fetch.java", javaFetch)
		upWithNames(r)
		for _, script := range clients {
			r.Inside(script, site.url, site.ca).Fails().Says("notice: EGRESS_DENIED: "+site.target, "realmctl allow "+site.target)
		}
		r.Ctl("allow", "--private", site.target).OK()
		for _, script := range clients {
			r.Inside(script, site.url, site.ca).Prints("hello").Omits("EGRESS_DENIED")
		}
	})
}
