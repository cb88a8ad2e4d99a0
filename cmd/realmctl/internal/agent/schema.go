package agent

import (
	"reflect"
	"strings"
	"time"
)

// Schema is the part of JSON Schema that every model API takes: no reference,
// no union, and one type for each value.
type Schema struct {
	Type                 string             `json:"type"`
	Description          string             `json:"description,omitempty"`
	Properties           map[string]*Schema `json:"properties,omitzero"`
	Required             []string           `json:"required,omitempty"`
	AdditionalProperties *bool              `json:"additionalProperties,omitempty"`
	Items                *Schema            `json:"items,omitempty"`
}

// help describes a tool's parameters by key, at any depth.
type help map[string]string

// schemaOf is read from the dispatcher's own types, so that the two cannot
// drift apart. Parameters are closed, as the dispatcher's decoding is. A value
// is open and requires nothing, since a refusal may come without one and a
// newer shim may add to it.
func schemaOf(t reflect.Type, parameters help) *Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), parameters)
	case reflect.String:
		return &Schema{Type: "string"}
	case reflect.Bool:
		return &Schema{Type: "boolean"}
	case reflect.Float64:
		return &Schema{Type: "number"}
	case reflect.Map:
		return &Schema{Type: "object"}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return &Schema{Type: "string"}
		}
		return &Schema{Type: "array", Items: schemaOf(t.Elem(), parameters)}
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return &Schema{Type: "string"}
		}
		return objectSchema(t, parameters)
	default:
		return &Schema{Type: "integer"}
	}
}

// objectSchema leaves out a parameter that has no help: it is not for models.
func objectSchema(t reflect.Type, parameters help) *Schema {
	s := &Schema{Type: "object", Properties: map[string]*Schema{}}
	if parameters != nil {
		s.AdditionalProperties = new(false)
	}
	for _, field := range reflect.VisibleFields(t) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" || key == "-" || parameters != nil && parameters[key] == "" {
			continue
		}
		s.Properties[key] = schemaOf(field.Type, parameters)
		s.Properties[key].Description = parameters[key]
		if parameters != nil && !strings.Contains(options, "omit") {
			s.Required = append(s.Required, key)
		}
	}
	return s
}
