package integration

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

// The real npm, pip and Go are asked, each set up for a server of the test's.
func TestGrantsPackagesAsksTheUsersManagers(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	serve := func(format string, args ...any) string {
		return strconv.Itoa(newLocalSite(r, false, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprintf(w, format, args...)
		})).port)
	}
	npm := serve(`{"name": "left", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"name": "left", "version": "1.2.3"}}}`)
	pip := serve(`<!DOCTYPE html><a href="https://files.example.com/pip-4.5.tar.gz">pip-4.5.tar.gz</a>`)
	proxy, planted := serve("v6.7.8\n"), serve("planted")
	r.Write(r.Home+"/.npmrc", "registry=http://localhost:"+npm+"/\n//localhost:"+npm+"/:_authToken=SECRET\n")
	r.Write(r.Home+"/.config/pip/pip.conf", "[global]\nindex-url = http://me:SECRET@127.0.0.1:"+pip+"/simple\n")
	r.Write(r.Home+"/.config/go/env", "GOPROXY=http://127.0.0.1:"+proxy+"\nGOSUMDB=off\n")
	r.Write(".npmrc", "registry=http://localhost:"+planted+"/\n")
	rig.Must(t, os.Chmod(r.Write("bin/npm", "#!/bin/sh\ntouch ~/planted\n"), 0o755))
	// Other managers on this machine would name hosts that are not the test's.
	r.Host(`mkdir ~/bin; for p in node npm pip go; do ln -s "$(command -v $p)" ~/bin/; done`).OK()
	withPath := func(path string, args ...string) rig.Result {
		cmd := r.Command("realmctl", args...)
		cmd.Env = append(cmd.Env, "PATH="+path)
		return r.Run(cmd)
	}
	path := r.Workspace + "/bin:" + r.Home + "/bin"
	r.Ctl("up").OK()
	withPath(r.Workspace+"/bin", "allow", "--packages").Refused(spec.NotFound)

	withPath(path, "allow", "--save", "--packages").OK().Says("host port "+npm, "files.example.com:443", "password").Omits("SECRET").Omits(planted)
	if saved := savedPolicy(r, r.Workspace); len(saved.HostPorts) != 3 || len(saved.EgressAllow) != 1 || r.Exists(r.Home+"/planted") || r.Status().PolicyChanged {
		t.Errorf("the policy is %s", r.Read(r.Policy))
	}
	r.Inside(`cd /tmp; npm view left version; pip index versions pip 2>/dev/null | head -1; curl -fsS "$GOPROXY"; env`).OK().Says("1.2.3", "pip (4.5)", "v6.7.8").Omits("SECRET")

	withPath(path, "revoke", "--save", "--packages").OK()
	if saved := savedPolicy(r, r.Workspace); saved.Granted().Len() != 0 {
		t.Errorf("the policy is %s", r.Read(r.Policy))
	}
	r.Inside("echo $PIP_INDEX_URL").Prints("")
	r.Denied("curl -fsS localhost:" + npm)
}
