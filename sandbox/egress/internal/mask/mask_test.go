package mask

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
)

const secret = "sk-open/sesame+0123456789"

func hiding(value string) *Set {
	s := new(Set)
	s.Add(value)
	return s
}

// chunks yields one string for each read.
type chunks []string

func (c *chunks) Read(b []byte) (int, error) {
	if len(*c) == 0 {
		return 0, io.EOF
	}
	n := copy(b, (*c)[0])
	if (*c)[0] = (*c)[0][n:]; (*c)[0] == "" {
		*c = (*c)[1:]
	}
	return n, nil
}

func TestEachSpellingIsHidden(t *testing.T) {
	texts := []string{secret, url.QueryEscape(secret), strings.ReplaceAll(secret, "/", `\/`)}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		texts = append(texts, base64.StdEncoding.EncodeToString([]byte(user+secret)))
	}
	for _, text := range texts {
		b := []byte("<" + text + ">")
		if hiding(secret).Hide(b); len(b) != len(text)+2 || bytes.Count(b, []byte("*")) < len(secret) || b[0] != '<' || b[len(b)-1] != '>' {
			t.Errorf("%s became %s", text, b)
		}
	}
	header := http.Header{"Location": {"/?k=" + secret}, "X-Open-Sesame": {"1"}}
	hiding(secret).Header(header)
	if hiding("open-sesame").Header(header); len(header) != 1 || strings.Contains(header.Get("Location"), "sesame") {
		t.Errorf("got %v", header)
	}
}

func TestReaderHoldsBackOnlyASecretsStart(t *testing.T) {
	r, b := hiding(secret).Reader(&chunks{"data: 1\n\n", "ends in s", "k-op", "tion", "x" + secret[:9], secret[9:], secret[:9]}), make([]byte, 100)
	for _, want := range []string{"data: 1\n\n", "ends in s", "k-option", "x", strings.Repeat("*", len(secret)), secret[:9]} {
		if n, err := r.Read(b); string(b[:n]) != want {
			t.Fatalf("got %q, %v, want %q", b[:n], err, want)
		}
	}
	broken := io.MultiReader(strings.NewReader("x"+secret[:20]), iotest.ErrReader(errors.New("reset")))
	if got, err := io.ReadAll(hiding(secret).Reader(broken)); string(got) != "x" || err == nil {
		t.Errorf("from a stream that broke: %q, %v", got, err)
	}
}

// FuzzReader requires that, however a stream is cut, nothing but the secret
// changes, and no more of it shows than shownAtMost.
func FuzzReader(f *testing.F) {
	f.Add("a sk-", "sk-op b", []byte{1})
	f.Add(secret, "", []byte{7, 2, 30})
	f.Fuzz(func(t *testing.T, before, after string, cuts []byte) {
		text := before + secret + after
		var source chunks
		for i, rest := 0, text; rest != ""; i++ {
			n := len(rest)
			if len(cuts) > 0 {
				n = min(n, int(cuts[i%len(cuts)])+1)
			}
			source, rest = append(source, rest[:n]), rest[n:]
		}
		got, err := io.ReadAll(iotest.HalfReader(hiding(secret).Reader(&source)))
		whole := []byte(text)
		hiding(secret).Hide(whole)
		if err != nil || len(got) != len(text) || strings.Trim(string(got[len(before)+shownAtMost:len(before)+len(secret)]), "*") != "" {
			t.Fatalf("%q became %q, %v", text, got, err)
		}
		for i := range got {
			if got[i] != text[i] && got[i] != whole[i] {
				t.Fatalf("%q became %q", text, got)
			}
		}
	})
}

func TestWebSocketJoinsFragments(t *testing.T) {
	const text, ping = 1, 9
	long := bytes.Repeat([]byte("x"), 70000)
	sent := appendFrame(nil, text, []byte("a"+secret[:5]))
	sent = appendFrame(sent, finalBit|ping, []byte(secret))
	sent = appendFrame(appendFrame(sent, finalBit, []byte(secret[5:])), finalBit|text, long)
	stars := strings.Repeat("*", len(secret))
	want := appendFrame(appendFrame(appendFrame(nil, finalBit|ping, []byte(stars)), finalBit|text, []byte("a"+stars)), finalBit|text, long)
	if got, err := io.ReadAll(hiding(secret).WebSocket(bytes.NewReader(sent))); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %.100q, %v", got, err)
	}
	for _, frame := range []string{"\xc1\x01x", "\x81\x81abcdx", "\x80\x01x", "\x01\x01x\x81\x01x", "\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff"} {
		if got, err := io.ReadAll(hiding(secret).WebSocket(strings.NewReader(frame))); len(got) > 0 || !errors.Is(err, errUnreadable) {
			t.Errorf("%q: got %q, %v", frame, got, err)
		}
	}
}

// FuzzWebSocket requires whole frames, which a second pass leaves as they are.
func FuzzWebSocket(f *testing.F) {
	f.Add(appendFrame(appendFrame(nil, 1, []byte(secret[:5])), finalBit, []byte(secret[5:])))
	f.Add([]byte("\x88\x02\x03\xe8\x82\x7e\x00\x01x"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		once, _ := io.ReadAll(hiding(secret).WebSocket(bytes.NewReader(sent)))
		if twice, err := io.ReadAll(hiding(secret).WebSocket(bytes.NewReader(once))); err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%q, then %q, %v", once, twice, err)
		}
	})
}
