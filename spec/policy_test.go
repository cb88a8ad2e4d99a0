package spec

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"
)

// policies maps each text to what its refusal must name, or to nothing if it is valid.
var policies = map[string]string{
	`{}`: "",
	`{"$schema":"x","mode":"fail-closed","workspaceRoots":["/a"],"shellEnabled":true}`:                                              "",
	`{"limits":{"cpus":0.5,"required":true},"env":{"A":"b"},"hostPorts":[5432]}`:                                                    "",
	`{"mounts":[{"source":"/opt/x","target":"/x","writable":true}],"protect":["Makefile"]}`:                                         "",
	`{"egressAllow":[{"host":"example.com","port":443}],"workspaces":{"/a":{"mode":"advisory"}}}`:                                   "",
	`{"git":[{"host":"git.example.com","port":2222,"push":["agent/*"]}],"sign":true}`:                                               "",
	`{"agents":{"a":{"program":"a","settings":{".a.json":{}},"models":[{"url":"https://example.com","keys":["$K",".a.json#k"]}]}}}`: "",

	`{"agents":{"a b":{"program":"a"}}}`:                                              "agents",
	`{"agents":{"a":{}}}`:                                                             "agents.a.program",
	`{"agents":{"a":{"program":"a","copy":["/SECRET"]}}}`:                             "agents.a.copy[0]",
	`{"agents":{"a":{"program":"a","models":[{"url":"http://SECRET.example.com"}]}}}`: "agents.a.models[0].url",
	`{"agents":{"a":{"program":"a","models":[{"urlFrom":["SECRET"]}]}}}`:              "agents.a.models[0].urlFrom[0]",

	`{"image":"registry.example.com/a:1","workspaces":{"/a":{"image":"oci:/b:1"}}}`: "",
	`{"image":"./SECRET.tar"}`: "image",
	`{"image":"oci:SECRET"}`:   "image",
	`{"image":"a\nSECRET"}`:    "image",

	`{"git":[{"host":"SECRET@example.com"}]}`:    "git[0].host",
	`{"git":[{"host":"a.example","push":[""]}]}`: "git[0].push[0]",
	`[]`:                                      "the top level",
	`{"Mode":"advisory"}`:                     "Mode",
	`{"mode":"SECRET"}`:                       "mode",
	`{"writeGate":"SECRET"}`:                  "writeGate",
	`{"writeGate":"required"}`:                "",
	`{"mode":null}`:                           "mode",
	`{"shellEnabled":"SECRET"}`:               "shellEnabled",
	`{"workspaceRoots":["/a","SECRET"]}`:      "workspaceRoots[1]",
	`{"limits":{"pids":1}}`:                   "limits.pids",
	`{"limits":{"pids":100.5}}`:               "limits.pids",
	`{"limits":{"swap":1}}`:                   "limits.swap",
	`{"hostPorts":[65536]}`:                   "hostPorts[0]",
	`{"mounts":[{"target":"/SECRET"}]}`:       "mounts[0].source",
	`{"egressAllow":[{"host":"a.example"}]}`:  "egressAllow[0].port",
	`{"env":{"A":["SECRET"]}}`:                "env.A",
	`{"idleTimeoutMs":0}`:                     "idleTimeoutMs",
	`{"workspaces":{"/a":{"workspaces":{}}}}`: "workspaces",
	`{"workspaces":{"a":{}}}`:                 "workspaces",
}

func TestPolicyChecksAgreeWithTheSchema(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(PolicySchema), &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for text, names := range policies {
		_, err := ParsePolicy([]byte(text))
		if (err == nil) != (names == "") || err != nil && (CodeOf(err) != SchemaInvalid || !strings.Contains(err.Error(), names) || strings.Contains(err.Error(), "SECRET")) {
			t.Errorf("%s: got %v, want %q", text, err, names)
		}
		var value any
		_ = json.Unmarshal([]byte(text), &value)
		if err := resolved.Validate(value); (err == nil) != (names == "") {
			t.Errorf("%s: the schema says %v", text, err)
		}
	}
	for field := range reflect.TypeFor[Policy]().Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "-" && !strings.Contains(PolicySchema, `"`+key+`": {`) {
			t.Errorf("the schema lacks %s", key)
		}
	}
}

func TestSyntaxErrorsNameThePlace(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "empty",
		"{\n  \"mode\": SECRET\n}":              "line 2, column 11",
		`{"mode":"advisory",}`:                  "trailing commas",
		`{"mode":"advisory","mode":"advisory"}`: "mode is given twice",
		`{"mode":"SECRET`:                       "ends early",
		`{} {"mode":"SECRET"}`:                  "follows the end",
	} {
		if _, err := ParsePolicy([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestOverridesMergeObjectsAndReplaceArrays(t *testing.T) {
	file, err := ParsePolicy([]byte("\ufeff" + `{"hostPorts":[1,2],"env":{"A":"a"},"limits":{"cpus":4},
		"workspaces":{"/w":{"hostPorts":[3],"env":{"B":"b"},"limits":{"pids":99}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	own, base := file.For("/w"), file.For("/w2")
	if !slices.Equal(own.HostPorts, []int{3}) || !maps.Equal(own.Env, map[string]string{"A": "a", "B": "b"}) || own.Limits != (Limits{99, 1 << 30, 4, false}) {
		t.Errorf("the workspace has %+v", own)
	}
	if !slices.Equal(base.HostPorts, []int{1, 2}) || len(base.Env) != 1 || base.Limits.Pids != 512 {
		t.Errorf("the base has %+v", base)
	}
}

// FuzzPolicy requires that a policy is refused with a code, or means the same when written out again.
func FuzzPolicy(f *testing.F) {
	for text := range policies {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := ParsePolicy(data)
		if err != nil {
			if CodeOf(err) != SchemaInvalid {
				t.Fatal(err)
			}
			return
		}
		written, err := jsonv2.Marshal(file.Base, jsonv2.Deterministic(true))
		if err != nil {
			t.Fatal(err)
		}
		again, err := ParsePolicy(written)
		if err != nil {
			t.Fatalf("%s: %v", written, err)
		}
		if rewritten, _ := jsonv2.Marshal(again.Base, jsonv2.Deterministic(true)); string(rewritten) != string(written) {
			t.Fatalf("%s became %s", written, rewritten)
		}
	})
}
