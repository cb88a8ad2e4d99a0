package integration

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"realm/integration/internal/rig"
	"realm/spec"
)

// benchSite is reached as siteName in a tunnel, and as otherSiteName, which has
// a secret, through terminated TLS.
type benchSite struct {
	localSite
	// terminated is the second name's URL. The site's ca vouches for both.
	terminated string
}

func newBenchSite(r *rig.Rig, handler http.Handler, more ...spec.EgressEntry) benchSite {
	s := benchSite{localSite: newLocalSite(r, true, handler)}
	s.terminated = fmt.Sprintf("https://%s:%d", otherSiteName, s.port)
	r.Env = append(r.Env, "SSL_CERT_FILE="+r.Write(r.Base+"/site.crt", r.Read(s.ca)), "REAL_KEY="+realKey)
	r.SetPolicy(map[string]any{
		"egressAllow": append(more, spec.EgressEntry{Host: "*.example.com", Port: s.port, Private: true}),
		"secrets":     []spec.Secret{{Env: "KEY", Hosts: []string{otherSiteName}, FromEnv: "REAL_KEY"}},
	})
	upWithNames(r)
	r.Inside(`cat "$NODE_EXTRA_CA_CERTS" >>"$1"`, s.ca).OK()
	return s
}

// BenchmarkProxyDownload wants, over loopback, 70% of the direct rate for HTTPS
// in a tunnel, and 40% where TLS is terminated and the body searched for a secret.
func BenchmarkProxyDownload(b *testing.B) {
	const size = 1 << 30
	r := rig.New(b, rig.Ordinary())
	// Like a package's archive: the search for a secret would race through zeros.
	chunk := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(chunk)
	download := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(size))
		for range size / len(chunk) {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	plain := newLocalSite(r, false, download)
	secure := newBenchSite(r, download, spec.EgressEntry{Host: siteName, Port: plain.port, Private: true})
	curl := []string{"curl", "-fsS", "-o", "/dev/null", "--cacert", secure.ca}
	inside := func(name string, args ...string) rig.Contender {
		return r.Spawn(name, slices.Concat([]string{"realmctl", "exec", "--"}, curl, args)...)
	}
	race := func(title string, site localSite, others ...rig.Contender) {
		contenders := append([]rig.Contender{r.Spawn("direct", append(slices.Clip(curl), site.url, "--resolve", site.target+":127.0.0.1")...)}, others...)
		medians := rig.Race(b, title, 5, contenders...)
		for i, median := range medians {
			fmt.Printf("   %-44s %7.0f MiB/s %7.0f%%\n", contenders[i].Name, size/(1<<20)/median.Seconds(), 100*medians[0].Seconds()/median.Seconds())
		}
	}
	race("1 GiB over HTTPS", secure.localSite, inside("in a tunnel", secure.url), inside("in a tunnel, with no proxy setting", secure.url, "--noproxy", "*"),
		inside("terminated", secure.terminated, "-H", "Authorization: Bearer "+spec.Secret{Env: "KEY"}.StandIn()))
	race("1 GiB over plain HTTP", plain, inside("as a proxied request", plain.url), inside("in a tunnel", plain.url, "--proxytunnel"))
}

// timeEvents prints how many nanoseconds each event took to arrive. The server
// stamps it by the same clock.
const timeEvents = `
import http.client, os, socket, ssl, sys, time
name, port, address, ca = sys.argv[1:]
c = http.client.HTTPConnection(name, int(port))
c.sock = ssl.create_default_context(cafile=ca).wrap_socket(socket.create_connection((address, port)), server_hostname=name)
c.request("GET", "/", headers={"Authorization": "Bearer " + os.environ.get("KEY", "none")})
print(*[time.time_ns() - int(line.split()[1]) for line in c.getresponse() if line.strip()])`

// BenchmarkProxyEvents wants under 1 ms added to each event of a model's stream.
func BenchmarkProxyEvents(b *testing.B) {
	const events, pause = 1000, 2 * time.Millisecond
	r := rig.New(b, rig.Ordinary())
	site := newBenchSite(r, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for range events {
			// The proxy falls idle in between, as it does between a model's tokens.
			time.Sleep(pause)
			fmt.Fprintf(w, "data: %d %s\n\n", time.Now().UnixNano(), strings.Repeat("token ", 20))
			_ = http.NewResponseController(w).Flush()
		}
	}))
	fmt.Printf("\n== A streamed event over HTTPS, from the server's write to the client's read (%d events)\n", events)
	var direct time.Duration
	for _, way := range []struct {
		title, name, address string
		run                  func(string, ...string) rig.Result
	}{{"direct", siteName, "127.0.0.1", r.Host}, {"in a tunnel", siteName, siteName, r.Inside}, {"terminated", otherSiteName, otherSiteName, r.Inside}} {
		var delays []time.Duration
		for _, field := range strings.Fields(way.run(`python3 -c "$@"`, timeEvents, way.name, strconv.Itoa(site.port), way.address, site.ca).OK().Stdout) {
			delay, err := time.ParseDuration(field + "ns")
			rig.Must(b, err)
			delays = append(delays, delay)
		}
		if slices.Sort(delays); len(delays) != events {
			b.Fatalf("%d events arrived", len(delays))
		}
		median := delays[events/2]
		direct = cmp.Or(direct, median)
		fmt.Printf("   %-20s median %.3f ms, 99th percentile %.3f ms, median added %.3f ms\n",
			way.title, median.Seconds()*1000, delays[events*99/100].Seconds()*1000, (median-direct).Seconds()*1000)
	}
}
