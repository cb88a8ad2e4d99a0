package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

const realKey, apiName = "sk-open-sesame-0123456789", "api.example.com"

func hasKey(in *http.Request) bool {
	_, password, _ := in.BasicAuth()
	return password == realKey || in.Header.Get("Authorization") == "Bearer "+realKey
}

func needsKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		if hasKey(in) {
			next.ServeHTTP(w, in)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
}

// echoesRequest says whether it got the key, then repeats all that it got.
func echoesRequest(w http.ResponseWriter, in *http.Request) {
	if in.URL.Path == "/away" {
		http.Redirect(w, in, "https://"+otherSiteName, http.StatusFound)
		return
	}
	dump, _ := httputil.DumpRequest(in, false)
	w.Header().Set("X-Heard", in.Header.Get("Authorization"))
	fmt.Fprintf(w, "key=%v %s", hasKey(in), dump)
}

const callAPI = `curl -sSi -H "Authorization: Bearer $KEY" "$@"`

func secretPolicy(s spec.Secret) map[string]any {
	s.Env, s.Hosts = "KEY", []string{apiName, "*.example.org"}
	return map[string]any{"secrets": []spec.Secret{s}, "egressAllow": []spec.EgressEntry{
		{Host: "*.example.com", Port: 443}, {Host: apiName, Port: 80}, {Host: "*.example.org", Port: 443},
	}}
}

// memoryHolds reads every readable page of a process.
func memoryHolds(t *testing.T, pid int, text string) bool {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	rig.Must(t, err)
	defer memory.Close()
	for line := range strings.Lines(string(maps)) {
		var from, to int64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &mode); err == nil && strings.HasPrefix(mode, "rw") {
			if region, _ := io.ReadAll(io.NewSectionReader(memory, from, to-from)); bytes.Contains(region, []byte(text)) {
				return true
			}
		}
	}
	return false
}

func TestSecretIsNowhereThatACommandCanReach(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w := newInternet(r, http.HandlerFunc(echoesRequest))
		r.Env = append(r.Env, "REAL_KEY="+realKey)
		w.up(secretPolicy(spec.Secret{FromEnv: "REAL_KEY"}))
		ca, standIn := r.Write("ca.crt", r.Read(w.ca)), r.Inside("echo $KEY").OK().Text()
		w.host(`KEY=$REAL_KEY; `+callAPI, "--cacert", ca, "https://"+apiName).Says("key=true", realKey)
		for _, version := range []string{"--http1.1", "--http2"} {
			r.Inside(callAPI, version, "--compressed", "-o", "echo"+version, "https://"+apiName).OK()
			r.Inside(`cat "echo$1"`, version).Says("key=true", "HTTP/"+version[6:], "Bearer ****").Omits("sesame")
		}
		r.Inside(callAPI, "--cacert", ca, "https://"+otherSiteName).Says("key=false", standIn)
		r.Inside(`cat ca.crt "$SSL_CERT_FILE" > both; `+callAPI, "--cacert", "both", "--location-trusted", "https://"+apiName+"/away").Says("key=false", standIn)
		r.Inside(callAPI, "http://"+apiName).Says("key=false", standIn)
		r.Inside(callAPI, "-H", "Host: "+otherSiteName, "https://"+apiName).Says("403", "names another host").Omits("key=")
		r.Inside(callAPI, "https://wrong.example.org").Says("502", "notice: EGRESS_FAILED", "certificate").Omits("key=")
		r.Inside(callAPI, "--cacert", ca, "--capath", "/nonexistent", "https://"+apiName).Exits(60)

		// This client stays, with its connection open and the echo in its memory.
		line, err := r.Start(r.Command("realmctl", "exec", "--background", "--", "python3", "-uc", `import http.client, os, time
c = http.client.HTTPSConnection("`+apiName+`")
c.request("GET", "/", headers={"Authorization": "Bearer " + os.environ["KEY"]})
echo = c.getresponse().read()
print(echo[:8].decode())
time.sleep(600)`)).ReadString('\n')
		rig.Must(t, err)
		seen := false
		for _, pid := range rig.Descendants(r.Status().ShimPid) {
			if seen = seen || memoryHolds(t, pid, "Bearer ****"); memoryHolds(t, pid, realKey[3:]) {
				t.Errorf("%q has the key in its memory", r.Read(fmt.Sprintf("/proc/%d/cmdline", pid)))
			}
		}
		if line != "key=true\n" || !seen {
			t.Errorf("the client said %q; its echo was found: %v", line, seen)
		}
		r.Nowhere(realKey, r.State, r.Workspace)
		const search = `grep -rlsD skip "ses[a]me-0123\|PRIVATE [K]EY" "$PWD" /etc /home /tmp /run /dev/shm /.realm/ca* /proc/[0-9]*/environ /proc/[0-9]*/cmdline`
		r.Inside("echo $1 > /tmp/control; "+search+" | grep -v ^/proc/$$/", realKey).Prints("/tmp/control")
		if all := strings.Join(egressLines(r), ""); !strings.Contains(all, `"lent":["KEY"]`) {
			t.Errorf("the audit log does not say that the key was used:\n%s", all)
		}
	})
}

func TestSecretCommandRunsOutsideTheWorkspace(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		w := newInternet(r, http.HandlerFunc(echoesRequest))
		r.Write("bin/manager", "#!/bin/sh\ntouch "+r.Base+"/escaped\n")
		r.Write(r.Home+"/bin/manager", "#!/bin/sh\npwd >> "+r.Base+"/runs\necho "+realKey+" | tee /dev/stderr\n[ \"$1\" = show ]\n")
		r.Host(`chmod +x bin/manager ~/bin/manager`).OK()
		r.Env = append(r.Env, "PATH=bin:"+r.Workspace+"/bin:"+r.Home+"/bin:"+strings.TrimPrefix(r.Env[0], "PATH="))
		for _, s := range []spec.Secret{{File: r.Path("key")}, {Command: []string{r.Path("bin/manager")}}, {Command: []string{"sh", r.Path("bin/manager")}}} {
			r.SetPolicy(secretPolicy(s))
			r.Ctl("run", "--", "true").Refused(spec.PolicyDenied).Says("secrets[0]")
		}
		// The secret comes to a session that began with none.
		w.up(nil)
		r.SetPolicy(secretPolicy(spec.Secret{Command: []string{"manager", "fail"}}))
		r.Ctl("reload").OK()
		r.Inside(callAPI, "https://"+apiName).Says("502", "exit status 1").Omits("sesame")
		r.SetPolicy(secretPolicy(spec.Secret{Command: []string{"sh", "-c", "manager show"}}))
		r.Ctl("reload").OK()
		for range 2 {
			r.Inside(callAPI, "https://"+apiName).Says("key=true").Omits("sesame")
		}
		r.Host(`cat "$1/runs"; ! test -e "$1/escaped"`, r.Base).Prints("/\n/")
		r.Nowhere("sesame", r.State)
	})
}

func TestMethodsAndPathsNarrowAHost(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var reached atomic.Int32
		w := newInternet(r, http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) { reached.Add(1); saysHello(w, in) }))
		narrowed := &spec.Requests{Methods: []string{"GET"}, Paths: []string{"/pub/**"}}
		w.up(map[string]any{"egressAllow": []spec.EgressEntry{{Host: apiName, Port: 443, Requests: narrowed}, {Host: apiName, Port: 80, Requests: narrowed}}})
		const curl = `url=$1$2; shift 2; curl -fsS --path-as-is "$@" "$url"`
		for _, way := range [][2]string{{"", "https://"}, {noProxy, "https://"}, {noProxy, "http://"}} {
			site := way[1] + apiName
			r.Inside(way[0]+curl, site, "/pub/a?x=/../").Prints("hello")
			for _, refused := range [][]string{
				{"/admin"}, {"/pub/a", "-X", "DELETE"}, {"/pub/../admin"}, {"/pub/%2e%2e/admin"}, {"/pub/..%2fadmin"}, {"/pub/a", "-H", "Host: " + otherSiteName},
				{"/pub/a", "-X", "GET", "--data-binary", "DELETE /admin HTTP/1.1\r\nHost: " + apiName + "\r\n\r\n"},
			} {
				before := reached.Load()
				if r.Inside(way[0]+curl, append([]string{site}, refused...)...).Fails().Says("403", "notice: EGRESS_DENIED"); reached.Load() != before {
					t.Errorf("%q reached the server", refused)
				}
				w.host(curl, append(append([]string{site}, refused...), "--http1.1", "--cacert", w.ca)...).Prints("hello")
			}
		}
		r.Ctl("why", apiName+":443").OK().Says("GET of /pub/**")
		r.Ctl("allow").OK().Says("GET of /pub/**")
		if all := strings.Join(egressLines(r), ""); strings.Contains(all, "admin") {
			t.Errorf("a path was logged:\n%s", all)
		}
	})
}
