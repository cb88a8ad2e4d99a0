package integration

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"realm/integration/internal/rig"
)

// BenchmarkProxyDownload wants 70% of the direct rate over loopback.
func BenchmarkProxyDownload(b *testing.B) {
	const size = 1 << 30
	r := rig.New(b, rig.Ordinary())
	chunk := make([]byte, 1<<20)
	download := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(size))
		for range size / len(chunk) {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	secure, plain := newLocalSite(r, true, download), newLocalSite(r, false, download)
	upWithNames(r)
	r.Ctl("allow", "--private", secure.target, plain.target).OK()
	race := func(title string, site localSite, ways map[string]string) {
		curl := []string{"curl", "-fsS", "-o", "/dev/null", "--cacert", secure.ca, site.url}
		contenders := []rig.Contender{r.Spawn("direct", append(curl, "--resolve", site.target+":127.0.0.1")...)}
		for name, flag := range ways {
			contenders = append(contenders, r.Spawn(name, append(append([]string{"realmctl", "exec", "--"}, curl...), flag)...))
		}
		medians := rig.Race(b, title, 5, contenders...)
		for i, median := range medians {
			fmt.Printf("   %-44s %7.0f MiB/s %7.0f%%\n", contenders[i].Name, size/(1<<20)/median.Seconds(), 100*medians[0].Seconds()/median.Seconds())
		}
	}
	race("1 GiB over HTTPS", secure, map[string]string{"through the proxy": "--proxytunnel"})
	race("1 GiB over plain HTTP", plain, map[string]string{"through the proxy": "--no-proxytunnel", "through a tunnel": "--proxytunnel"})
}
