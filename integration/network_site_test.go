package integration

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"realm/integration/internal/rig"
)

// siteName and otherSiteName lead to 127.0.0.1 in a session that upWithNames
// started, and httptest's certificate names them.
const siteName, otherSiteName = "packages.example.com", "other.example.com"

// localSite is a server on the host's loopback.
type localSite struct {
	port int
	// target is HOST:PORT, and url has no final slash.
	target, url string
	// ca is a file in the workspace, if the site has TLS.
	ca string
}

func newLocalSite(r *rig.Rig, secure bool, handler http.Handler) localSite {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.T.Cleanup(server.Close)
	s := localSite{port: server.Listener.Addr().(*net.TCPAddr).Port}
	s.target = fmt.Sprintf("%s:%d", siteName, s.port)
	if !secure {
		server.Start()
		s.url = "http://" + s.target
		return s
	}
	server.StartTLS()
	s.url = "https://" + s.target
	s.ca = r.Write("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return s
}

func saysHello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

// upWithNames starts the session in a mount namespace with its own /etc/hosts,
// so that no test asks a DNS server or changes the machine's file.
func upWithNames(r *rig.Rig) {
	r.T.Helper()
	hosts := r.Write(r.Base+"/hosts", "127.0.0.1 localhost "+siteName+" "+otherSiteName+"\n")
	unshare, drop := []string{"--mount"}, []string{"--reuid", strconv.Itoa(r.UID), "--regid", strconv.Itoa(r.GID), "--clear-groups"}
	if os.Geteuid() != 0 {
		unshare, drop = []string{"--mount", "--map-current-user", "--keep-caps"}, []string{"--inh-caps=-all", "--ambient-caps=-all"}
	}
	cmd := r.Command("unshare", append(append(unshare, "sh", "-c", `mount --bind "$0" /etc/hosts && exec setpriv "$@" realmctl up`, hosts), drop...)...)
	cmd.SysProcAttr.Credential = nil
	r.Run(cmd).OK()
}

// fetchFromHost returns the body or the error. It uses no proxy, and leaves no
// connection open.
func fetchFromHost(port int) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d/", port))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// egressLines returns the audit log's decisions, each as its JSON text.
func egressLines(r *rig.Rig) (lines []string) {
	logs, _ := filepath.Glob(r.State + "/audit/*.jsonl")
	for _, log := range logs {
		for line := range strings.Lines(r.Read(log)) {
			if strings.Contains(line, `"tool":"egress"`) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}
