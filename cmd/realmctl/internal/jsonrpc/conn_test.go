package jsonrpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
)

// echo answers each request with its params, and returns what was written.
func echo(t testing.TB, input io.Reader) (output string, seen []Message) {
	t.Helper()
	var out bytes.Buffer
	err := NewConn(&out).Serve(input, func(m Message, reply Reply) {
		if seen = append(seen, m); reply != nil {
			reply(m.Params, nil)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.String(), seen
}

const (
	parseError = `{"jsonrpc":"2.0","id":null,"error":-32700}`
	invalid    = `{"jsonrpc":"2.0","id":null,"error":-32600}`
	invalid7   = `{"jsonrpc":"2.0","id":7,"error":-32600}`
	request    = `{"jsonrpc":"2.0","id":7,"method":"m","params":[1]}`
	answer     = `{"jsonrpc":"2.0","id":7,"result":[1]}`
	notice     = `{"jsonrpc":"2.0","method":"m"}`
)

var lines = []struct {
	name, line, want string
	handled          int
}{
	{"request", request, answer, 1},
	{"carriage return", request + "\r", answer, 1},
	{"blank", " \t", "", 0},
	{"notification", notice, "", 1},
	{"response", answer, "", 1},
	{"malformed response", `{"id":null,"error":3}`, "", 1},
	{"null id", `{"jsonrpc":"2.0","id":null,"method":"m","params":null}`, `{"jsonrpc":"2.0","id":null,"result":null}`, 1},
	{"id past float64", `{"jsonrpc":"2.0","id":9007199254740993,"method":"m"}`, `{"jsonrpc":"2.0","id":9007199254740993,"result":null}`, 1},
	{"half a surrogate pair", `{"jsonrpc":"2.0","id":"","method":"m","params":["\ud83d"]}`, `{"jsonrpc":"2.0","id":"","result":["` + "\ufffd" + `"]}`, 1},
	{"cut short", `{"jsonrpc":"2.0",`, parseError, 0},
	{"two values", request + request, parseError, 0},
	{"not UTF-8", `{"jsonrpc":"2.0","id":7,"method":"` + "\xff" + `"}`, parseError, 0},
	{"two methods", `{"jsonrpc":"2.0","id":7,"method":"a","\u006dethod":"b"}`, parseError, 0},
	{"too deep", strings.Repeat("[", 20000) + strings.Repeat("]", 20000), parseError, 0},
	{"scalar", `null`, invalid, 0},
	{"object id", `{"jsonrpc":"2.0","id":{},"method":"m"}`, invalid, 0},
	{"boolean id", `{"jsonrpc":"2.0","id":true,"method":"m"}`, invalid, 0},
	{"long id", `{"jsonrpc":"2.0","id":"` + strings.Repeat("x", maxIDBytes) + `","method":"m"}`, invalid, 0},
	{"old version", `{"jsonrpc":"1.0","id":7,"method":"m"}`, invalid7, 0},
	{"method in capitals", `{"jsonrpc":"2.0","id":7,"Method":"m"}`, invalid7, 0},
	{"numeric method", `{"jsonrpc":"2.0","method":1}`, invalid, 0},
	{"scalar params", `{"jsonrpc":"2.0","id":7,"method":"m","params":"x"}`, invalid7, 0},
	{"empty batch", `[]`, invalid, 0},
	{"mixed batch", "[" + request + ",1," + notice + "]", "[" + answer + "," + invalid + "]", 2},
	{"batch of notifications", "[" + notice + "," + notice + "]", "", 2},
	{"nested batch", "[[" + request + "]]", "[" + invalid + "]", 0},
	{"long batch", "[" + strings.Repeat(request+",", maxBatch) + request + "]", invalid, 0},
}

// codes replaces each error object with its code.
func codes(output string) string {
	return regexp.MustCompile(`\{"code":(-\d+),"message":"(?:[^"\\]|\\.)+"\}`).ReplaceAllString(strings.TrimSuffix(output, "\n"), "$1")
}

func TestAnswers(t *testing.T) {
	for _, c := range lines {
		t.Run(c.name, func(t *testing.T) {
			// The request that follows shows that the connection goes on.
			output, seen := echo(t, strings.NewReader(c.line+"\n"+request))
			if want := strings.TrimPrefix(c.want+"\n"+answer, "\n"); codes(output) != want || len(seen) != c.handled+1 {
				t.Errorf("handled %d and wrote\n%s\nwant %d and\n%s", len(seen)-1, codes(output), c.handled, want)
			}
		})
	}
}

func TestCharacterSplitAcrossReads(t *testing.T) {
	output, _ := echo(t, iotest.OneByteReader(strings.NewReader(`{"jsonrpc":"2.0","id":"é","method":"m","params":["世界🌍"]}`)))
	if want := `{"jsonrpc":"2.0","id":"é","result":["世界🌍"]}` + "\n"; output != want {
		t.Errorf("got %s", output)
	}
}

func TestLongLineIsSkipped(t *testing.T) {
	output, _ := echo(t, strings.NewReader(request+strings.Repeat(" ", MaxLineBytes)+"\n"+request))
	if codes(output) != invalid+"\n"+answer {
		t.Errorf("got %.300s", output)
	}
}

// FuzzLine checks the parser against encoding/json, which stands for the peer
// that reads what is passed on. That one ignores the case of names.
func FuzzLine(f *testing.F) {
	for _, c := range lines {
		if len(c.line) < 200 {
			f.Add([]byte(c.line))
		}
	}
	f.Add([]byte(`{"jsonrpc":"2.0","method":"a","METHOD":"b","ID":1}`))
	f.Add([]byte(`{"id":1,"error":{"code":1,"message":"m","data":[{}]}}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		line = bytes.ReplaceAll(line, []byte("\n"), []byte(" "))
		output, seen := echo(t, bytes.NewReader(line))
		if output != "" && (!json.Valid([]byte(output)) || strings.Count(output, "\n") != 1) {
			t.Fatalf("the answer is not one line of JSON: %q", output)
		}
		if !json.Valid(line) && len(seen) > 0 {
			t.Fatalf("handled %+v from a line that is not JSON", seen)
		}
		if again, _ := echo(t, strings.NewReader(output)); again != "" {
			t.Fatalf("the answer %q was itself answered with %q", output, again)
		}
		for _, m := range seen {
			var peer struct {
				JSONRPC, Method string
				ID              json.RawMessage
			}
			passed := m.encode()
			if err := json.Unmarshal(passed, &peer); err != nil || peer.JSONRPC != "2.0" || peer.Method != m.Method || Key(Raw(peer.ID)) != Key(m.ID) {
				t.Fatalf("%+v is passed on as %s (%v)", m, passed, err)
			}
		}
	})
}

func TestReceiveTakesOneMessageALine(t *testing.T) {
	const twice = `{"a":1,"a":2}`
	var out strings.Builder
	c, in := NewConn(&out), NewReader(strings.NewReader("{\n\n"+`[{"jsonrpc":"2.0","method":"batched"}]`+"\n"+`{"jsonrpc":"2.0","id":1,"method":"m","params":`+twice+"}"))
	if m, err := c.Receive(in); err != nil || m.Method != "m" || string(m.Params) != twice {
		t.Errorf("got %+v (%v)", m, err)
	}
	if _, err := c.Receive(in); !errors.Is(err, io.EOF) || strings.Count(out.String(), "\n") != 2 || !strings.Contains(out.String(), "-32700") || !strings.Contains(out.String(), "batches") {
		t.Errorf("ended with %v, and answered %s", err, &out)
	}
}
