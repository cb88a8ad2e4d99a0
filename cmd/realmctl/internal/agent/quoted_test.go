package agent

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"realm/shim/tool"
)

func TestQuotedTextIsTheRenderedText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"\n", `\`, "n", `"`, "\r", "<", "é", "\u2028", "\x00"}
	for range 2000 {
		var data []byte
		for range random.IntN(5) {
			data = append(data, pieces[random.IntN(len(pieces))]...)
		}
		read := tool.ReadResult{Status: tool.Found, Bytes: int64(len(data)), Truncated: random.IntN(8) == 0}
		read.Content, read.Encoding = tool.Encode(data)
		r := Result{Tool: "read"}
		r.Value, _ = json.Marshal(read)
		text, structured := r.Render()
		quoted, alike := r.Quoted()
		var got string
		if err := json.Unmarshal(quoted, &got); err != nil || got != text || string(alike) != string(structured) {
			t.Fatalf("%q gives %s and %s (%v), want %q and %s", data, quoted, alike, err, text, structured)
		}
	}
}
