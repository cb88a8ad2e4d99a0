package integration

import (
	"archive/zip"
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/http/cgi"
	"os"
	"slices"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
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

// gitBackend is the real server for the repositories in www, below /git.
func gitBackend(r *rig.Rig, www string) http.Handler {
	config := r.Write(www+"/gitconfig", "[safe]\ndirectory = *\n[http]\nreceivepack = true\n[receive]\nadvertisePushOptions = true\n")
	backend := &cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Root: "/git", Env: []string{
		"GIT_PROJECT_ROOT=" + www, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + config,
	}}
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		// The backend reads a body of unknown length to its end, but package cgi refuses one.
		in.TransferEncoding = nil
		backend.ServeHTTP(w, in)
	})
}

const registry = "https://" + siteName

// newRegistry serves one package, greet, in each client's protocol.
func newRegistry(r *rig.Rig) http.Handler {
	www := r.Mkdir(r.Base + "/www")
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(www)))
	mux.Handle("/git/", gitBackend(r, www))
	for path, content := range map[string]string{
		"hello":                "hello",
		"package/package.json": `{"name": "greet", "version": "1.0.0"}`,
		"package/index.js":     `module.exports = "hello"`,
		"package/Cargo.toml":   "[package]\nname = \"greet\"\nversion = \"1.0.0\"\n",
		"package/src/lib.rs":   "",
		"npm/greet": `{"name": "greet", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}, "versions": {"1.0.0":
			{"name": "greet", "version": "1.0.0", "dist": {"tarball": "` + registry + `/npm/greet.tgz"}}}}`,
		"go/example.com/greet/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"go/example.com/greet/@v/v1.0.0.mod":  "module example.com/greet\n",
		"go/example.com/greet/@v/v1.0.0.zip":  zipOf(r.T, map[string]string{"example.com/greet@v1.0.0/hello": "hello"}),
		"simple/greet/greet-1.0-py3-none-any.whl": zipOf(r.T, map[string]string{
			"greet.py":                     "print('hello')",
			"greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
			"greet-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"greet-1.0.dist-info/RECORD":   "",
		}),
		"maven/example/greet/1/greet-1.pom": `<project><modelVersion>4.0.0</modelVersion>
			<groupId>example</groupId><artifactId>greet</artifactId><version>1</version><packaging>pom</packaging><name>hello</name></project>`,
	} {
		r.Write(www+"/"+path, content)
	}
	r.Host(`cd "$1" && tar czf npm/greet.tgz package && cd package && git init -q && git add . && git commit -qm hello`, www).OK()

	yarn, err := os.ReadFile(rig.Peers(r.T, "net") + "/node_modules/@yarnpkg/cli-dist/bin/yarn.js")
	rig.Must(r.T, err)
	r.Write("yarn.cjs", string(yarn))
	r.Write("Fetch.java", javaFetch)
	r.Write("pom.xml", `<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><packaging>pom</packaging>
		<parent><groupId>example</groupId><artifactId>greet</artifactId><version>1</version><relativePath/></parent></project>`)
	r.Write("settings.xml", `<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>`+registry+`/maven</url></mirror></mirrors>
		<servers><server><id>own</id><username>me</username><password>${env.KEY}</password></server></servers></settings>`)
	return mux
}

const javaFetch = `import java.net.http.*;
public class Fetch {
	public static void main(String[] args) throws Exception {
		var request = HttpRequest.newBuilder(java.net.URI.create(args[0])).header("Authorization", "Bearer " + System.getenv("KEY")).build();
		System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
	}
}`

// clients each print hello. They are told where their registry is, and given
// $KEY in their usual way. None is told of the proxy, or whom to trust.
var clients = map[string]string{
	"curl":   `curl -fsS -H "Authorization: Bearer $KEY" "https://$1/hello"`,
	"socks5": `curl -fsS -u "me:$KEY" -x socks5h://127.0.0.1:29128 "https://$1/hello"`,
	"git":    `git clone -q "https://me:$KEY@$1/git/package" && git -C package log --format=%s`,
	"npm": `mkdir npm && cd npm && echo {} > package.json &&
		npm install greet --registry "https://$1/npm/" "--//$1/:_authToken=$KEY" --no-audit --no-update-notifier --fetch-retries 0 >&2 && node -p 'require("greet")'`,
	"yarn": `mkdir yarn && cd yarn && echo {} > package.json && : > yarn.lock &&
		export YARN_NPM_REGISTRY_SERVER="https://$1/npm" YARN_NPM_AUTH_TOKEN="$KEY" YARN_NPM_ALWAYS_AUTH=1 YARN_NODE_LINKER=node-modules YARN_ENABLE_TELEMETRY=0 &&
		node ../yarn.cjs add greet >&2 && node -p 'require("greet")'`,
	"fetch": `node -e 'fetch(process.argv[1], {headers: {authorization: "Bearer " + process.env.KEY}}).then(r => r.text()).then(console.log)' "https://$1/hello"`,
	"go": `export GOPROXY="https://me:$KEY@$1/go" GOSUMDB=off GOTOOLCHAIN=local GOMODCACHE="$HOME/mod"
		go mod download example.com/greet@v1.0.0 && cat "$GOMODCACHE/example.com/greet@v1.0.0/hello"`,
	"urllib": `python3 -c 'import os, sys, urllib.request as u
print(u.urlopen(u.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["KEY"]})).read().decode())' "https://$1/hello"`,
	"pip": `python3 -m pip install -q greet --target lib --index-url "https://me:$KEY@$1/simple/" --retries 0 --disable-pip-version-check && python3 lib/greet.py`,
	"cargo": `mkdir -p src && : > src/lib.rs && printf '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\ngreet = { git = "%s" }\n' "https://me:$KEY@$1/git/package" > Cargo.toml &&
		CARGO_NET_RETRY=0 cargo fetch && git -C ~/.cargo/git/checkouts/package-*/*/ log --format=%s`,
	"java":  `java -XX:TieredStopAtLevel=1 Fetch.java "https://$1/hello"`,
	"maven": `MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -q -s settings.xml validate >&2 && grep -o hello ~/.m2/repository/example/greet/1/greet-1.pom`,
}

// someClients leaves the slow ones to one of the two users, except in a long run.
func someClients(r *rig.Rig) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(clients)), func(name string) bool {
		return r.IsRoot() && rig.Count(0, 1) == 0 && slices.Contains([]string{"maven", "yarn", "npm", "pip", "cargo"}, name)
	})
}

// The test's CA is among the sandbox's roots, as a public one would be, and the
// proxy variables lead nowhere.
func TestNamesServeEveryClientWithNoProxy(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w := newInternet(r, newRegistry(r))
		ca, store := r.Write("ca.crt", r.Read(w.ca)), r.Path("cacerts")
		r.Host(`keytool -J-XX:TieredStopAtLevel=1 -importcert -noprompt -storetype JKS -storepass changeit -file "$1" -keystore "$2"`, ca, store).OK()
		env := map[string]string{"KEY": "unused"}
		for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "npm_config_cafile", "PIP_CERT", "CARGO_HTTP_CAINFO"} {
			env[name] = ca
		}
		w.up(map[string]any{"env": env})
		run := func(name string) rig.Result {
			return r.Inside(noProxy+`export JDK_JAVA_OPTIONS=-Djavax.net.ssl.trustStore="$2"; `+clients[name], siteName, store)
		}
		for _, name := range []string{"curl", "socks5", "git", "fetch", "go", "urllib"} {
			run(name).Fails().Says("notice: EGRESS_DENIED: "+siteName+":443", "realmctl allow "+siteName+":443")
		}
		if w.lookedUp(siteName) {
			t.Error("a name that is not allowed was looked up")
		}
		r.Ctl("allow", siteName+":443").OK()
		for _, name := range someClients(r) {
			run(name).Prints("hello").Omits("EGRESS_DENIED").Omits("JAVA_TOOL_OPTIONS")
		}
		r.Inside("env").OK().Omits("NODE_OPTIONS").Omits("ca-bundle")
	})
}

func TestSecretServesEveryClientWithNoSetUp(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		w := newInternet(r, needsKey(newRegistry(r)))
		w.up(map[string]any{
			"egressAllow": []spec.EgressEntry{{Host: siteName, Port: 443}},
			"secrets":     []spec.Secret{{Env: "KEY", Hosts: []string{siteName}, File: r.Write(r.Home+"/.config/realm/key", realKey+"\n")}},
		})
		r.Inside("KEY=wrong; "+clients["curl"], siteName).Fails().Says("401")
		for _, name := range someClients(r) {
			r.Inside(clients[name], siteName).Prints("hello").Omits("EGRESS_").Omits("Picked up")
		}
		r.Nowhere(realKey, r.Workspace, r.State)
	})
}
