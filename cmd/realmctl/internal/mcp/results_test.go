package mcp

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"
)

func TestATicketBecomesItsResultWithWhatTheSDKAdded(t *testing.T) {
	var r results
	plain, failed := r.keep([]byte(`"a line"`), []byte(`{"n":1}`), false), r.keep([]byte(`""`), []byte(`{}`), true)
	failed.ResultType = "complete"
	failed.SetMeta(map[string]any{"server": "realm"})
	for result, want := range map[any]string{
		plain:  `{"content":[{"type":"text","text":"a line"}],"structuredContent":{"n":1}}`,
		failed: `{"content":[{"type":"text","text":""}],"structuredContent":{},"isError":true,"resultType":"complete","_meta":{"server":"realm"}}`,

		struct{ Other string }{"ticket"}: `{"Other":"ticket"}`,
	} {
		encoded, _ := json.Marshal(result)
		whole := slices.Concat(r.redeem(encoded)...)
		var got, wanted any
		_ = json.Unmarshal([]byte(want), &wanted)
		if err := json.Unmarshal(whole, &got); err != nil || !reflect.DeepEqual(got, wanted) {
			t.Errorf("got %s (%v), want %s", whole, err, want)
		}
	}
	for number := range r.kept.Range {
		t.Errorf("result %v is still kept", number)
	}
}
