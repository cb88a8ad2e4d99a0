package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Decode reads one JSON value into v under a closed schema: keys are
// case-sensitive, and unknown keys, repeated keys and nulls are SchemaInvalid.
// What data leaves out keeps its value in v. An error names the key or the
// position and never quotes a value, which could be a secret.
func Decode(data []byte, v any) error {
	if err := scan(data); err != nil {
		return err
	}
	err := json.Unmarshal(data, v, json.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	bad, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		// scan accepted the first value, so the fault lies after it.
		return Errorf(SchemaInvalid, "text follows the end of the JSON value")
	case errors.Is(err, json.ErrUnknownName):
		return invalid(keyName(bad.JSONPointer), "is not a known key")
	default:
		return invalid(keyName(bad.JSONPointer), "must be "+typeName(bad.GoType))
	}
}

// scan checks the syntax of the first value, and refuses null, which
// unmarshalling would turn into a zero that overrides a default.
func scan(data []byte) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	for {
		token, err := dec.ReadToken()
		switch {
		case err != nil:
			return syntaxError(data, err)
		case token.Kind() == 'n':
			return invalid(keyName(dec.StackPointer()), "must not be null")
		case dec.StackDepth() == 0:
			return nil
		}
	}
}

func syntaxError(data []byte, err error) error {
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return Errorf(SchemaInvalid, "the text is empty, not a JSON object")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return invalid(keyName(bad.JSONPointer), "is given twice")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return Errorf(SchemaInvalid, "the JSON ends early: a bracket or quote is not closed")
	}
	before := data[:min(int(bad.ByteOffset), len(data))]
	line, column := bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n')
	return Errorf(SchemaInvalid, "not JSON at line %d, column %d (JSON is UTF-8 with straight double quotes, and has no comments or trailing commas)", line, column)
}

func invalid(key, problem string) *Error {
	return Errorf(SchemaInvalid, "%s %s", key, problem)
}

// keyName spells a pointer as people do: egressAllow[0].port.
func keyName(p jsontext.Pointer) string {
	var b strings.Builder
	for token := range p.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			fmt.Fprintf(&b, "[%s]", token)
		} else {
			fmt.Fprintf(&b, ".%s", token)
		}
	}
	if b.Len() == 0 {
		return "the top level"
	}
	return strings.TrimPrefix(b.String(), ".")
}

func typeName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float64:
		return "a number"
	default:
		return "a whole number in range, with no quotes or decimal point"
	}
}
