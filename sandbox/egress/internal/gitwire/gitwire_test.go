package gitwire

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

var zero, one = strings.Repeat("0", 40), strings.Repeat("1", 40)

func packets(lines ...string) string {
	var b bytes.Buffer
	for _, line := range lines {
		writePacket(&b, line)
	}
	return b.String() + "0000"
}

func post(target, service, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, target, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/x-"+service+"-request")
	return r
}

func TestClassify(t *testing.T) {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	fmt.Fprint(z, packets("command=fetch"))
	_ = z.Close()
	zipped, lfs := post("/r.git/git-upload-pack", "git-upload-pack", packed.String()), post("/r.git/info/lfs/objects/batch", "", "{}")
	zipped.Header.Set("Content-Encoding", "gzip")
	lfs.Header.Set("Accept", "application/vnd.git-lfs+json")
	get := func(target string) *http.Request { return httptest.NewRequest(http.MethodGet, target, nil) }
	for r, want := range map[*http.Request]Kind{
		get("/r.git/info/refs?service=git-upload-pack"): Read, get("/r.git/info/refs?service=git-receive-pack"): Read, zipped: Read, lfs: LFS,
		post("/r.git/git-receive-pack", "git-receive-pack", "0000"): Push,

		get("/api/user"): Other, get("/r.git/info/refs"): Other, get("/r.git/info/refs?service=git-upload-pack&_method=DELETE"): Other,
		get("/api/user%3f/info/refs?service=git-upload-pack"): Other, get("/api/user;/info/refs?service=git-upload-pack"): Other,
		post("/api/refs/heads/git-upload-pack", "git-upload-pack", `{"force": true}`):         Other,
		post("/r.git/git-receive-pack", "git-upload-pack", "0000"):                            Other,
		post("/r.git/git-receive-pack?/git-upload-pack", "git-upload-pack", "0000"):           Other,
		post("/r.git/git-receive-pack/..%2fr.git/git-upload-pack", "git-upload-pack", "0000"): Other,
		post("/r.git/git-upload-pack/../git-receive-pack/../x", "git-receive-pack", "0000"):   Other,
	} {
		if kind, repository := Classify(r); kind != want || kind != Other && repository != "/r.git" {
			t.Errorf("%s %s: got %v, %q", r.Method, r.URL, kind, repository)
		}
	}
	if body, _ := io.ReadAll(zipped.Body); !bytes.Equal(body, packed.Bytes()) {
		t.Errorf("the body became %q", body)
	}
}

func TestReadCommands(t *testing.T) {
	body := packets("shallow "+one, zero+" "+one+" refs/heads/new\x00 report-status side-band-64k", one+" "+zero+" refs/heads/old\n") + "PACK"
	c, err := ReadCommands(post("/", "", body))
	if err != nil || !slices.Equal(c.List, []Command{{"refs/heads/new", false}, {"refs/heads/old", true}}) {
		t.Fatal(c, err)
	}
	if got, want := c.Report(func(Command) string { return "no" }), packets("\x01"+packets("unpack ok\n", "ng refs/heads/new no\n", "ng refs/heads/old no\n")); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
	update := one + " " + one + " refs/heads/a"
	for body, want := range map[string]string{
		packets("push-cert\x00report-status", update): "signed", packets(update, update+"\x00push-options"): "options",
		packets(update)[:50]: "malformed", "0001" + packets(update): "malformed", "+032" + update: "malformed", packets(one + " " + update[42:]): "malformed",
		packets(slices.Repeat([]string{update}, MaxCommandBytes/len(update))...): "4 MiB",
	} {
		if _, err := ReadCommands(post("/", "", body)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.100q: got %v", body, err)
		}
	}
}

// FuzzPush requires that the body is left as it was, and that a list which is
// accepted has one command for each packet that is no shallow line.
func FuzzPush(f *testing.F) {
	f.Add(packets("shallow "+one, zero+" "+one+" refs/heads/a\x00report-status", one+" "+zero+" b") + "PACK")
	f.Fuzz(func(t *testing.T, body string) {
		r := post("/r.git/git-receive-pack", "git-receive-pack", body)
		Classify(r)
		c, err := ReadCommands(r)
		c.Report(func(Command) string { return "no" })
		if again, _ := io.ReadAll(r.Body); string(again) != body {
			t.Fatalf("the body became %q", again)
		}
		count := 0
		for length := 0; err == nil && !strings.HasPrefix(body, "0000"); body = body[length:] {
			if _, _ = fmt.Sscanf(body[:4], "%x", &length); !strings.HasPrefix(body[4:], "shallow ") {
				count++
			}
		}
		if err == nil && count != len(c.List) {
			t.Fatalf("%d packets, but %+v", count, c.List)
		}
	})
}
