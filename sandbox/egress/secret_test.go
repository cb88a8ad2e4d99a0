package egress

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/websocket"

	"realm/spec"
)

const value = "sk-open-sesame-0123456789"

// lend gives hosts a secret, and returns its stand-in.
func (f *fixture) lend(hosts ...string) string {
	s := spec.Secret{Env: "KEY", Hosts: hosts, FromEnv: "REAL_KEY"}
	f.set(func() { f.env = map[string]string{"REAL_KEY": value} })
	f.change(func(g *Grants) { g.Secrets = []spec.Secret{s} })
	return s.StandIn()
}

func omits(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(strings.ToLower(got), strings.ToLower(part)) {
			t.Errorf("got %q, want no %q in it", got, part)
		}
	}
}

func basicOf(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestSecretGoesToItsHostAlone(t *testing.T) {
	f := newFixture(t)
	other := f.api("other.example.com", false, onlyPublic, nil)
	standIn := f.lend("api.example.com")
	for _, h2 := range []bool{false, true} {
		a := f.api("api.example.com", h2, nil, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/away" {
				http.Redirect(w, r, other.url+"/pub/a", http.StatusFound)
			}
		})
		want(t, do(f.client(), "GET", a.url+"/?k="+standIn, "", "X-Key", "Bearer "+standIn, "Authorization", basicOf("me:"+standIn)), "200")
		want(t, a.take(), "X-Key:[Bearer "+value+"]", basicOf("me:"+value), "/?k="+standIn)
		if d := f.last(); !slices.Equal(d.Lent, []string{"KEY"}) {
			t.Errorf("recorded %+v", d)
		}
		want(t, do(f.client(), "GET", a.url+"/away", "", "X-Key", standIn), "200")
		want(t, other.take(), "X-Key:["+standIn+"]")
		want(t, do(f.client(), "TRACE", a.url, "", "X-Key", standIn), "403")
		want(t, a.send("GET / HTTP/1.1\r\nHost: other.example.com\r\nX-Key: "+standIn+"\r\n\r\n"), "403")
	}
	want(t, f.peer().ask("GET http://"+f.allow("api.example.com", f.site(false))+"/", "X-Key: "+standIn), "200", standIn)
}

func TestBadCertificateGetsNothing(t *testing.T) {
	f := newFixture(t)
	standIn := f.lend("*.example.com", "*.example.org")
	wrongName := f.api("api.example.org", false, nil, nil)
	want(t, do(f.client(), "GET", wrongName.url, "", "X-Key", standIn), "502", "not api.example.org")

	// The session's own CA is as good as any stranger's.
	authority, _ := f.authority()
	leaf, _ := authority.Leaf("api.example.com")
	stranger := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the stranger was asked") }))
	stranger.TLS, stranger.Config.ErrorLog = f.trusting(), quiet()
	stranger.TLS.Certificates = append(stranger.TLS.Certificates, leaf)
	stranger.StartTLS()
	defer stranger.Close()
	want(t, do(f.client(), "GET", "https://"+f.allow("api.example.com", stranger.Listener), "", "X-Key", standIn), "502", "unknown authority")
	defer f.lock()()
	if wrongName.take() != "" || len(f.notices) != 2 {
		t.Errorf("the server was asked, or notices are missing: %q", f.notices)
	}
}

func echoKey(w http.ResponseWriter, r *http.Request) {
	key, flush := r.Header.Get("Authorization"), http.NewResponseController(w).Flush
	switch r.URL.Path {
	case "/header":
		w.Header().Set("Link", key)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set(value, "1")
	case "/trailer":
		w.Header().Set("Trailer", "X-Late")
		defer w.Header().Set("X-Late", key)
	case "/gzip":
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		fmt.Fprint(z, "key ", key)
		_ = z.Close()
		return
	case "/brotli":
		w.Header().Set("Content-Encoding", "br")
	case "/drip":
		for _, b := range []byte("key " + key) {
			_, _ = w.Write([]byte{b})
			_ = flush()
		}
		return
	case "/malformed":
		c, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(c, "HTTP/1.1 200 OK\r\n", key[:len(key)-1], "\r\n\r\n")
		c.Close()
		return
	}
	fmt.Fprint(w, "key ", key, " was ", value)
}

func TestEchoIsHidden(t *testing.T) {
	f := newFixture(t)
	standIn := f.lend("example.com")
	for _, h2 := range []bool{false, true} {
		a := f.api("example.com", h2, nil, echoKey)
		for _, key := range []string{standIn, basicOf("me:" + standIn), "none"} {
			for _, path := range []string{"/", "/header", "/trailer", "/gzip", "/drip"} {
				got := do(f.client(), "GET", a.url+path, "", "Authorization", key, "Accept-Encoding", "br, gzip")
				want(t, got, "200", "key ", "<nil>")
				omits(t, got, "sesame", basicOf("me:" + value)[16:24])
			}
		}
		want(t, do(f.client(), "GET", a.url+"/brotli", "", "Authorization", standIn), "502")
		for path, status := range map[string]string{"/header": "103", "/malformed": "502"} {
			got := a.send("GET " + path + " HTTP/1.1\r\nHost: HOST\r\nAuthorization: " + standIn + "\r\n\r\n")
			want(t, got, status)
			omits(t, got, "sesame")
		}
	}
}

// Each side waits for the other's line, so anything held back would hang the test.
func TestStreamsPassBothWaysAsTheyCome(t *testing.T) {
	f := newFixture(t)
	standIn := f.lend("example.com")
	for _, h2 := range []bool{false, true} {
		a := f.api("example.com", h2, nil, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = errors.Join(control.EnableFullDuplex(), control.Flush())
			for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
				fmt.Fprintln(w, "heard", lines.Text())
			}
		})
		body, say := io.Pipe()
		r, _ := http.NewRequest("POST", a.url, body)
		r.Header.Set("X-Key", standIn)
		response, err := f.client().Do(r)
		if err != nil {
			t.Fatal(err)
		}
		for i, answers := 0, bufio.NewReader(response.Body); i < 3; i++ {
			fmt.Fprintln(say, i)
			line, _ := answers.ReadString('\n')
			want(t, line, fmt.Sprint("heard ", i))
		}
		_ = errors.Join(say.Close(), response.Body.Close())
	}
}

func TestWebSocketGetsTheSecretAndNoEcho(t *testing.T) {
	f := newFixture(t)
	standIn := f.lend("example.com")
	a := f.api("example.com", true, nil, websocket.Handler(func(ws *websocket.Conn) {
		var heard string
		for websocket.Message.Receive(ws, &heard) == nil {
			_ = websocket.Message.Send(ws, heard+" "+ws.Request().Header.Get("X-Key")+" sk-open")
		}
	}).ServeHTTP)
	config, _ := websocket.NewConfig("wss://"+a.target+"/", a.url)
	config.Header.Set("X-Key", standIn)
	config.Header.Set("Sec-WebSocket-Extensions", "permessage-deflate")
	ws, err := websocket.NewClient(config, a.raw("http/1.1"))
	if err != nil {
		t.Fatal(err)
	}
	var reply string
	if err := errors.Join(websocket.Message.Send(ws, "hi"), websocket.Message.Receive(ws, &reply)); reply != "hi "+strings.Repeat("*", len(value))+" sk-open" {
		t.Errorf("got %q, %v", reply, err)
	}
	heard := a.take()
	want(t, heard, value)
	omits(t, heard, "deflate")
	f.change(func(g *Grants) { g.Secrets = nil })
	if err := websocket.Message.Receive(ws, &reply); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the socket outlived its secret: %v", err)
	}
}

func TestSecretSources(t *testing.T) {
	f := newFixture(t)
	file, runs := filepath.Join(t.TempDir(), "key"), 0
	secrets := []spec.Secret{{Env: "A", File: file}, {Env: "B", FromEnv: "UNSET"}, {Env: "C", Command: []string{"pass"}}, {Env: "D", Command: []string{"gone"}}}
	for i := range secrets {
		secrets[i].Hosts = []string{"example.com"}
	}
	f.change(func(g *Grants) { g.Secrets = secrets })
	f.run = func(argv []string, _ string) (string, error) {
		if argv[0] == "gone" {
			return "", errors.New("it said sesame")
		}
		runs++
		return "from-command\n", nil
	}
	a := f.api("example.com", false, nil, nil)
	use := func(i int) string { return do(f.client(), "GET", a.url, "", "X-Key", secrets[i].StandIn()) }
	for i, problem := range map[int]string{0: "no such file", 1: "set UNSET", 3: "secret D"} {
		got := use(i)
		want(t, got, "502", problem)
		omits(t, got+a.take(), file, "sesame", "X-Key")
	}
	for content, answer := range map[string]string{"first\n": "[first]", "\ufeffsecond\r\n": "[second]", "a\nb": "one line", " \n": "empty"} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		want(t, use(0)+a.take(), answer)
	}
	var all sync.WaitGroup
	for range 5 {
		all.Go(func() { want(t, use(2), "200") })
	}
	all.Wait()
	if want(t, a.take(), "[from-command]"); runs != 1 {
		t.Errorf("the command ran %d times", runs)
	}
}

func TestVaultAsksAgainOnlyAfterARest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var v vault
		runs := 0
		get := func() string {
			got, _ := v.get(t.Context(), t.Context(), "k", commandRest, func(context.Context) (string, error) { runs++; return fmt.Sprint(runs), nil })
			return got
		}
		got := get()
		v.spoil("k", "1")
		got += get()
		time.Sleep(commandRest)
		got += get()
		v.spoil("k", "1")
		time.Sleep(commandRest)
		if got += get(); got != "1122" {
			t.Errorf("got %s", got)
		}
	})
}
