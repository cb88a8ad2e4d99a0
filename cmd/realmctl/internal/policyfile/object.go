package policyfile

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Object is a JSON object that keeps its keys in order, and the text of every
// value that is not set.
type Object struct {
	keys   []string
	values map[string]jsontext.Value
}

// Has reports whether key is there.
func (o *Object) Has(key string) bool { return o.values[key] != nil }

// Get decodes key's value into v, and leaves v alone if there is none.
func (o *Object) Get(key string, v any) error {
	if !o.Has(key) {
		return nil
	}
	return json.Unmarshal(o.values[key], v)
}

// Set replaces key's value, or adds it at the end.
func (o *Object) Set(key string, v any) error {
	value, err := json.Marshal(v, json.Deterministic(true), json.OmitZeroStructFields(true))
	if err == nil {
		o.put(key, value)
	}
	return err
}

func (o *Object) put(key string, value jsontext.Value) {
	if o.values == nil {
		o.values = map[string]jsontext.Value{}
	}
	if !o.Has(key) {
		o.keys = append(o.keys, key)
	}
	o.values[key] = value
}

// Delete removes key, if it is there.
func (o *Object) Delete(key string) {
	o.keys = slices.DeleteFunc(o.keys, func(k string) bool { return k == key })
	delete(o.values, key)
}

// Keys returns the keys in order.
func (o *Object) Keys() []string { return slices.Clone(o.keys) }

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
	inner := &Object{}
	if err := o.Get(key, inner); err != nil {
		return err
	}
	if err := change(inner); err != nil {
		return err
	}
	return o.Set(key, inner)
}

// UnmarshalJSON takes an object that the policy's checks have passed.
func (o *Object) UnmarshalJSON(data []byte) error {
	dec := jsontext.NewDecoder(bytes.NewReader(data))
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	for dec.PeekKind() == '"' {
		name, err := dec.ReadToken()
		if err != nil {
			return err
		}
		key := name.String()
		value, err := dec.ReadValue()
		if err != nil {
			return err
		}
		o.put(key, value.Clone())
	}
	return nil
}

// MarshalJSON writes the keys in order.
func (o *Object) MarshalJSON() ([]byte, error) {
	out := []byte("{")
	for i, key := range o.keys {
		if i > 0 {
			out = append(out, ',')
		}
		var err error
		if out, err = jsontext.AppendQuote(out, key); err != nil {
			return nil, err
		}
		out = append(append(out, ':'), o.values[key]...)
	}
	return append(out, '}'), nil
}
