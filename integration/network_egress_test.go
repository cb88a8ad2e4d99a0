package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

func TestEgressIsDeniedUntilTheUserAllowsIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		site := newLocalSite(r, false, http.HandlerFunc(saysHello))
		r.Ctl("why", site.target).OK().Says("denied", "realmctl allow "+site.target)
		upWithNames(r)
		container := r.Status().ContainerID
		r.Denied(`curl -fsS --noproxy '*' "http://127.0.0.1:$1"`, strconv.Itoa(site.port))
		get := func() rig.Result { return r.Inside(`curl -sS -w ' %{http_code}' "$1/private-path"`, site.url) }
		get().Says("realm: EGRESS_DENIED", " 403", "notice: EGRESS_DENIED", "realmctl allow "+site.target)
		r.Inside("true").Omits("notice")
		r.Ctl("allow", "--denied").OK().Says("realmctl allow " + site.target)

		r.Ctl("allow", site.target).OK()
		get().Says(" 403", "realmctl allow --private "+site.target)
		r.Ctl("why", site.target).OK().Says("denied", "--private")
		r.Ctl("allow", "--private", site.target).OK()
		get().Prints("hello 200").Omits("notice")
		r.Ctl("why", site.target).OK().Says("allowed")
		r.Ctl("allow", "--denied", "--json").Prints(`{"denied":[]}`)
		if r.Status().ContainerID != container {
			t.Error("the sandbox was restarted")
		}
		lines := egressLines(r)
		if all := strings.Join(lines, ""); len(lines) != 3 || strings.Count(all, "EGRESS_DENIED") != 2 || strings.Contains(all, "private-path") {
			t.Errorf("the audit log has:\n%s", all)
		}

		r.Ctl("down").OK()
		upWithNames(r)
		get().Says(" 403")
		for range 2 {
			r.Ctl("allow", "--save", "--private", site.target).OK().Says(r.Policy)
		}
		get().Prints("hello 200")
		saved := r.Read(r.Policy)
		if strings.Count(saved, siteName) != 1 || r.Status().PolicyChanged {
			t.Errorf("want one entry, and no call for a restart: %s", saved)
		}
		if r.Write(r.Policy, strings.Replace(saved, siteName, otherSiteName, 1)); !r.Status().PolicyChanged {
			t.Error("an entry written by hand is not in force, and status does not say so")
		}
		r.Write(r.Policy, saved)
		r.Ctl("down").OK()
		upWithNames(r)
		get().Prints("hello 200")
	})
}

func TestEgressAllowRefusesBadInput(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	before := r.Read(r.Policy)
	for _, bad := range []string{"example.com", "https://example.com", "localhost:80", "*:443", "example.com:0", "\x1b[2J.com:1"} {
		r.Ctl("allow", "--save", "example.com:443", bad).Refused(spec.SchemaInvalid).Omits("\x1b")
	}
	r.Ctl("allow", "--save").Exits(2)
	r.Ctl("allow").Prints("no host is allowed")
	if r.Read(r.Policy) != before || r.Status().ShimPid != 0 {
		t.Error("a refused grant changed the policy or started a session")
	}
}

func TestEgressDeniedAsksOnATerminal(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Inside(`curl -s http://no.example.com http://yes.example.com`).Says("yes.example.com:80")
	r.Host(`printf 'y\nn\n' | script -qec 'realmctl allow --denied' /dev/null`).OK().Says("Allow no.example.com:80? [y/N]")
	r.Ctl("allow").Says("yes.example.com:80").Omits("no.example.com")
}

func TestEgressDeniedOutlivesRun(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Ctl("run", "--", "curl", "-s", "http://example.com", "http://example.com").Says("realmctl allow example.com:80")
	var listed tool.Egress
	r.Ctl("allow", "--denied", "--json").OK().JSON(&listed)
	if d := listed.Denied; len(d) != 1 || d[0].Host != "example.com" || d[0].Count != 2 {
		t.Errorf("got %+v", d)
	}
	r.Ctl("allow", "--save", "example.com:80").OK()
	r.Ctl("allow", "--denied", "--json").Prints(`{"denied":[]}`)
}

func TestEgressAgentHearsButCannotGrant(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	c, err := r.Target().Open(t.Context(), client.Attached)
	rig.Must(t, err)
	defer c.Close()
	call := func(name, params string, value any) error {
		return c.Call(t.Context(), client.Request{Tool: name, Params: json.RawMessage(params)}, value)
	}
	for name, params := range map[string]string{"allow": `{"targets": ["example.com:80"]}`, "forward": `{"port": 3000}`} {
		if err := call(name, params, nil); spec.CodeOf(err) != spec.SchemaInvalid {
			t.Errorf("an agent's %s: %v", name, err)
		}
	}
	var ran tool.ExecResult
	var job tool.JobResult
	rig.Must(t, call("exec", `{"script": "curl -s http://example.com http://example.com"}`, &ran))
	rig.Must(t, call("job_start", `{"script": "until [ -e go ]; do sleep 0.05; done; curl -s http://example.com", "waitMs": 1}`, &job))
	r.Write("go", "")
	rig.Eventually(t, "the job is refused", func() bool { return len(egressLines(r)) == 3 })
	rig.Must(t, call("job_output", `{"handle": "`+job.Handle+`"}`, &job))
	for _, notices := range [][]spec.Notice{ran.Notices, job.Notices} {
		if len(notices) != 1 || notices[0].Kind != "egress" || !strings.HasSuffix(notices[0].Hint, "realmctl allow example.com:80") {
			t.Errorf("notices: %+v", notices)
		}
	}
}

func TestEgressInjectKeepsTheKeyOutside(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const key = "Bearer open-sesame"
		site := newLocalSite(r, true, http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
			if in.URL.Path == "/away" {
				http.Redirect(w, in, "https://"+strings.Replace(in.Host, siteName, otherSiteName, 1), http.StatusFound)
			} else {
				fmt.Fprint(w, in.Header.Get("Authorization") == key)
			}
		}))
		useFile := func(file string) string {
			r.SetPolicy(map[string]any{"egressAllow": []spec.EgressEntry{
				{Host: siteName, Port: site.port, Private: true, Inject: &spec.Inject{Header: "Authorization", File: r.Write(file, key+"\n")}},
				{Host: otherSiteName, Port: site.port, Private: true},
			}})
			return r.Path(file)
		}
		rig.Must(t, os.Remove(useFile("key")))
		r.Ctl("run", "--", "true").Refused(spec.PolicyDenied).Says("inject.file")

		file := useFile(r.Home + "/.config/realm/key")
		upWithNames(r)
		r.Inside(`curl -sS "http://$1"`, siteName).Says("EGRESS_FAILED", "certificate")
		r.Ctl("down").OK()
		r.Env = append(r.Env, "SSL_CERT_FILE="+site.ca)
		upWithNames(r)
		r.Inside(`curl -sS -H 'Authorization: placeholder' "http://$1"`, siteName).Prints("true")
		r.Inside(`node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' "http://$1"`, siteName).Prints("true")
		r.Inside(`curl -sSL --cacert ca.crt "http://$1/away"`, siteName).Prints("false")
		r.Denied(`cat "$1"`, file)
		r.Inside("env").OK().Omits("sesame")
		r.Nowhere("sesame", r.State)
	})
}

func TestEgressUsesTheUsersOwnProxy(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		upstream := newLocalSite(r, false, http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
			fmt.Fprint(w, in.URL, " ", in.Header.Get("Proxy-Authorization"))
		}))
		r.Env = append(r.Env, fmt.Sprintf("http_proxy=http://user:sesame@127.0.0.1:%d", upstream.port))
		r.SetPolicy(map[string]any{"egressAllow": []spec.EgressEntry{{Host: siteName, Port: upstream.port, Private: true}}})
		upWithNames(r)
		r.Inside(`curl -sS "$1/x"`, upstream.url).Prints(upstream.url + "/x Basic dXNlcjpzZXNhbWU=")
		r.Inside(`curl -sS "http://$1"`, otherSiteName).Says("EGRESS_DENIED")
		r.Inside("env").OK().Omits("sesame")
	})
}

// breakProxy shuts down the listener of the test's own shim.
func breakProxy(t *testing.T, shim int) {
	pidfd, err := unix.PidfdOpen(shim, 0)
	rig.Must(t, err)
	defer unix.Close(pidfd)
	for n := range 256 {
		if fd, err := unix.PidfdGetfd(pidfd, n, 0); err == nil {
			addr, _ := unix.Getsockname(fd)
			if in, ok := addr.(*unix.SockaddrInet4); ok && in.Port == spec.ProxyPort {
				_ = unix.Shutdown(fd, unix.SHUT_RDWR)
			}
			unix.Close(fd)
		}
	}
}

func TestEgressDeadProxyDegradesTheSession(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	// Holding the port keeps the shim from mending its listener.
	squatter := r.Start(r.Command("realmctl", "exec", "--", "python3", "-uc", fmt.Sprintf(`
import os, socket, time
print("started")
while True:
    try:
        held = socket.create_server(("127.0.0.1", %d))
        break
    except OSError:
        time.sleep(0.02)
print("holding")
while not os.path.exists("release"):
    time.sleep(0.02)`, spec.ProxyPort)))
	_, err := squatter.ReadString('\n')
	rig.Must(t, err)
	breakProxy(t, r.Status().ShimPid)
	_, err = squatter.ReadString('\n')
	rig.Must(t, err)
	rig.Eventually(t, "the session is degraded", func() bool { return r.Status().State == tool.Degraded })
	r.Inside("true").Refused(spec.RealmNotActive).Says("the egress proxy is down")
	r.Write("release", "")
	rig.Eventually(t, "the session recovers", func() bool { return r.Status().State == tool.Active })
	r.Inside("curl -s http://example.com").Says("realm: EGRESS_DENIED")
}
