package jsonedit

import (
	"strings"
	"testing"
)

func TestEditsKeepTheRest(t *testing.T) {
	const before = "// top\n{\n  \"a\": [1, /* one */ 2,], // of a\n  \"b\": {\"c\": 1e3}\n}\n"
	for name, c := range map[string]struct {
		edit     func(*Object) error
		old, new string
	}{
		"replace": {func(o *Object) error { return o.Set("b", "<ü>") }, `{"c": 1e3}`, `"<ü>"`},
		"last":    {func(o *Object) error { return o.Set("z", 1) }, "}\n}", "},\n  \"z\": 1\n}"},
		"first":   {func(o *Object) error { return o.SetFirst("z", 1) }, "{\n", "{\n  \"z\": 1,\n"},
		"append":  {func(o *Object) error { return o.Append("a", 3) }, "[1, /* one */ 2,]", "[1, 2, 3]"},
		"delete":  {func(o *Object) error { o.Delete("b"); o.Delete("none"); return nil }, ", // of a\n  \"b\": {\"c\": 1e3}", " // of a\n"},
		"within": {func(o *Object) error {
			return o.Within("z", func(z *Object) error { return z.Set("y", true) })
		}, "}\n}", "},\n  \"z\": {\n    \"y\": true\n  }\n}"},
	} {
		doc, err := Parse([]byte(before))
		if err == nil {
			err = c.edit(doc.Object)
		}
		if got, want := string(doc.Bytes()), strings.Replace(before, c.old, c.new, 1); err != nil || got != want {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestErrorsQuoteNoValue(t *testing.T) {
	for _, text := range []string{`{"key": hunter2}`, `"hunter2"`} {
		if _, err := Parse([]byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
