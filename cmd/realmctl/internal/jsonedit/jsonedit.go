// Package jsonedit changes a file of JSON, and keeps the order, layout and
// comments of all that the change does not name.
package jsonedit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
)

// Document is a whole file, whose top level is an object.
type Document struct {
	*Object
	whole hujson.Value
}

// Parse takes an empty file for an empty object. Its error quotes no value, since one could be a secret.
func Parse(data []byte) (*Document, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		data = []byte("{}\n")
	}
	whole, err := hujson.Parse(data)
	if err != nil {
		position, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return nil, fmt.Errorf("not JSON at %s", position)
	}
	root, ok := whole.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("the top level is not an object")
	}
	return &Document{&Object{node: root}, whole}, nil
}

// Bytes returns the file as it now is.
func (d *Document) Bytes() []byte { return d.whole.Pack() }

// Object is an object within a document. A nil one can be read, and has no keys.
type Object struct {
	node  *hujson.Object
	depth int
}

// Keys returns the keys in order.
func (o *Object) Keys() (keys []string) {
	if o != nil {
		for _, m := range o.node.Members {
			keys = append(keys, m.Name.Value.(hujson.Literal).String())
		}
	}
	return keys
}

func (o *Object) index(key string) int { return slices.Index(o.Keys(), key) }

// Has reports whether key is there.
func (o *Object) Has(key string) bool { return o.index(key) >= 0 }

// IsBlank reports whether the object has neither a key nor a comment.
func (o *Object) IsBlank() bool {
	return len(o.node.Members) == 0 && len(bytes.TrimSpace(o.node.AfterExtra)) == 0
}

// Get decodes key's value into v, and leaves v alone if there is none.
func (o *Object) Get(key string, v any) error {
	i := o.index(key)
	if i < 0 {
		return nil
	}
	value := o.node.Members[i].Value.Clone()
	value.Standardize()
	return json.Unmarshal(value.Pack(), v)
}

// Child returns the object at key, or nil if there is no such key.
func (o *Object) Child(key string) (*Object, error) {
	i := o.index(key)
	if i < 0 {
		return nil, nil
	}
	child, ok := o.node.Members[i].Value.Value.(*hujson.Object)
	if !ok {
		return nil, fmt.Errorf("%s is not an object", key)
	}
	return &Object{child, o.depth + 1}, nil
}

// Set replaces key's value, or adds it at the end.
func (o *Object) Set(key string, v any) error { return o.set(key, v, len(o.node.Members)) }

// SetFirst is Set, but adds a new key at the start. That is for a file with
// comments, where one that ends the last line belongs to the last key.
func (o *Object) SetFirst(key string, v any) error { return o.set(key, v, 0) }

func (o *Object) set(key string, v any, at int) error {
	text, err := json.Marshal(v, json.Deterministic(true), json.OmitZeroStructFields(true), jsontext.SpaceAfterComma(true))
	if err != nil {
		return err
	}
	value, err := hujson.Parse(text)
	if err != nil {
		return err
	}
	if i := o.index(key); i >= 0 {
		o.node.Members[i].Value.Value = value.Value
		return nil
	}
	closing := "\n" + strings.Repeat("  ", o.depth)
	if len(o.node.Members) == 0 && len(o.node.AfterExtra) == 0 {
		o.node.AfterExtra = hujson.Extra(closing)
	}
	o.node.Members = slices.Insert(o.node.Members, at, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: hujson.Extra(closing + "  "), Value: hujson.String(key)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: value.Value},
	})
	return nil
}

// Append adds items to the array at key.
func (o *Object) Append(key string, items ...any) error {
	var existing []jsontext.Value
	if err := o.Get(key, &existing); err != nil {
		return err
	}
	var all []any
	for _, value := range existing {
		all = append(all, value)
	}
	return o.Set(key, append(all, items...))
}

// Within lets change edit the object at key, which is made if it is missing.
func (o *Object) Within(key string, change func(*Object) error) error {
	if !o.Has(key) {
		if err := o.Set(key, struct{}{}); err != nil {
			return err
		}
	}
	child, err := o.Child(key)
	if err != nil {
		return err
	}
	return change(child)
}

// Delete removes key, if it is there.
func (o *Object) Delete(key string) {
	i := o.index(key)
	if i < 0 {
		return
	}
	n := o.node
	// The text before this member's name may hold a comment on the previous member, so keep it.
	comments := bytes.TrimRight(n.Members[i].Name.BeforeExtra, " \t")
	if n.Members = slices.Delete(n.Members, i, i+1); len(bytes.TrimSpace(comments)) == 0 {
		comments = nil
	}
	if i < len(n.Members) {
		n.Members[i].Name.BeforeExtra = slices.Concat(comments, n.Members[i].Name.BeforeExtra)
		return
	}
	if n.AfterExtra = slices.Concat(comments, n.AfterExtra); o.IsBlank() {
		n.AfterExtra = nil
	} else if i > 0 {
		// hujson writes a trailing comma after a last member that has AfterExtra, so move that text to the object.
		last := &n.Members[i-1].Value
		n.AfterExtra, last.AfterExtra = slices.Concat(last.AfterExtra, n.AfterExtra), nil
	}
}
