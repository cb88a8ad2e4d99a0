package spec

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

func TestAgentKeysThatWouldMisleadAreRefused(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(PolicySchema), &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	const model = `"settings":{"c.json":{}},"models":[{"url":"https://example.com",`
	for keys, names := range map[string]string{
		`"pass":["A"],"settings":{".arc":{"only":["a"]}}`: "",
		model + `"each":"c.json#","headers":["$H"]}]`:     "",

		`"settings":{"c.json":{"only":[]}}`:   "only",
		`"settings":{"c.json":{"only":[""]}}`: "only[0]",
		`"settings":{"c.yaml":{}}`:            "JSON or TOML",
		`"pass":["A=B"]`:                      "pass[0]",
		`"pass":[""]`:                         "pass[0]",
		model + `"each":"$X"}]`:               "each",
		model + `"refuse":[""]}]`:             "refuse[0]",
		model + `"headers":["H"]}]`:           "headers[0]",
	} {
		text := []byte(`{"agents":{"a":{"program":"a",` + keys + `}}}`)
		if _, err := ParsePolicy(text); (err == nil) != (names == "") || err != nil && !strings.Contains(err.Error(), names) {
			t.Errorf("%s: got %v, want %q", keys, err, names)
		}
		var value any
		_ = json.Unmarshal(text, &value)
		if err := resolved.Validate(value); (err == nil) != (names == "") {
			t.Errorf("%s: the schema says %v", keys, err)
		}
	}
}
