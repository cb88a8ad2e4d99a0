package integration

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/websocket"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// devServer serves a page, and a WebSocket that sends back one short message.
const devServer = `
const server = require("http").createServer((_, response) => response.end("page"));
server.on("upgrade", (request, socket) => {
	const accept = require("crypto").createHash("sha1").update(request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest("base64");
	socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: " + accept + "\r\n\r\n");
	socket.once("data", frame => socket.end(Buffer.from([0x81, frame.length - 6, ...frame.subarray(6).map((byte, i) => byte ^ frame[2 + i % 4])])));
});
server.listen(process.argv[2], process.argv[1], () => console.log("listening"));`

func TestPortsForwardShowsADevServer(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		// The host's own server has the same port, so the two cannot be confused.
		host := newLocalSite(r, false, http.HandlerFunc(saysHello))
		port := strconv.Itoa(host.port)
		forward := func(arg string) int {
			var value tool.Forwards
			r.Ctl("forward", "--json", arg).OK().JSON(&value)
			return value.Forwards[len(value.Forwards)-1].HostPort
		}
		serve := func(address, port string) {
			_, err := r.Start(r.Command("realmctl", "exec", "--", "node", "-e", devServer, address, port)).ReadString('\n')
			rig.Must(t, err)
		}
		early := forward("3000:0")
		serve("::1", "3000")
		serve("127.0.0.1", port)
		r.Ctl("forward", port).Refused(spec.PortUnavailable).Says(port + ":0")
		shown := forward(port + ":0")
		for at, want := range map[int]string{host.port: "hello", shown: "page", early: "page"} {
			if got := fetchFromHost(at); got != want {
				t.Errorf("port %d: got %q, want %q", at, got, want)
			}
		}
		if again := forward(fmt.Sprintf("%s:%d", port, shown)); again != shown {
			t.Errorf("forwarding again moved it to %d", again)
		}

		socket, err := websocket.Dial(fmt.Sprintf("ws://127.0.0.1:%d/", shown), "", "http://localhost")
		rig.Must(t, err)
		defer socket.Close()
		var reply string
		rig.Must(t, websocket.Message.Send(socket, "reload"))
		if err := websocket.Message.Receive(socket, &reply); reply != "reload" {
			t.Errorf("the WebSocket answered %q, %v", reply, err)
		}

		listeners := func() string { return r.Host("ss -Hltnp").OK().Stdout }
		shim := fmt.Sprintf("pid=%d,", r.Status().ShimPid)
		if all := listeners(); strings.Count(all, shim) != 2 || !strings.Contains(all, fmt.Sprintf("127.0.0.1:%d ", shown)) {
			t.Errorf("want two listeners of the shim's, on loopback:\n%s", all)
		}
		r.Ctl("forward", "--stop", port).OK()
		r.Ctl("forward").Prints(fmt.Sprintf("127.0.0.1:%d leads to port 3000 in the sandbox", early))
		if all := listeners(); strings.Count(all, shim) != 1 {
			t.Errorf("want one listener of the shim's:\n%s", all)
		}
		r.Ctl("forward", fmt.Sprint(spec.ProxyPort, ":0")).Refused(spec.PolicyDenied)
		for _, bad := range []string{"0", "65536", "http", "80:", "1:2:3"} {
			r.Ctl("forward", bad).Exits(2)
		}
	})
}

func TestPortsShowOnlyTheChosenHostPort(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		chosen, other := newLocalSite(r, false, http.HandlerFunc(saysHello)), newLocalSite(r, false, http.HandlerFunc(saysHello))
		r.SetPolicy(map[string]any{"hostPorts": []int{chosen.port, chosen.port}})
		at := func(s localSite) string { return net.JoinHostPort("localhost", strconv.Itoa(s.port)) }
		r.Inside(`curl -fsS "$1"`, at(chosen)).Prints("hello")
		r.Denied(`curl -fsS "$1"`, at(other))
		r.Inside(`curl -sS --noproxy '' "$1" "http://127.0.0.1:$2"`, at(other), strconv.Itoa(other.port)).Says("EGRESS_DENIED", "hostPorts").Omits("hello")
		r.Ctl("why", at(chosen)).Says("allowed", "hostPorts")
		r.Ctl("why", at(other)).Says("denied", "hostPorts")
		r.Ctl("forward", fmt.Sprint(chosen.port, ":0")).Refused(spec.PolicyDenied)
	})
}

func TestPortsAndGrantsOutliveARetry(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	site := newLocalSite(r, false, http.HandlerFunc(saysHello))
	upWithNames(r)
	r.Ctl("allow", "--private", site.target).OK()
	var shown tool.Forwards
	r.Ctl("forward", "--json", "3000:0").OK().JSON(&shown)
	rig.Must(t, syscall.Kill(rig.Descendants(r.Status().ShimPid)[0], syscall.SIGKILL))
	rig.Eventually(t, "the sandbox is lost", func() bool { return r.Status().State == tool.Error })
	r.Ctl("retry").OK()
	r.Inside(`curl -fsS "$1"`, site.url).Prints("hello")
	_, err := r.Start(r.Command("realmctl", "exec", "--", "node", "-e", devServer, "0.0.0.0", "3000")).ReadString('\n')
	rig.Must(t, err)
	if got := fetchFromHost(shown.Forwards[0].HostPort); got != "page" {
		t.Errorf("got %q", got)
	}
}
