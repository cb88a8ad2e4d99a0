// Package jsonrpc is JSON-RPC 2.0 with one message or batch on each line. It
// trusts nothing that it reads: a message is taken apart and written anew, so
// a peer further on cannot see in it a method or an id other than the one that
// was judged here.
package jsonrpc

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The error codes of JSON-RPC, and two that ACP adds.
const (
	ParseError       = -32700
	InvalidRequest   = -32600
	MethodNotFound   = -32601
	InvalidParams    = -32602
	InternalError    = -32603
	RequestCancelled = -32800
	ResourceNotFound = -32002
)

const (
	// maxBatch bounds the answers that one line can ask for.
	maxBatch = 1024
	// maxIDBytes bounds what is remembered of a request until its answer.
	maxIDBytes = 1024
)

// Raw is JSON as it was read.
type Raw = jsontext.Value

// lenient lets through what JavaScript writes when it cuts a string between
// the halves of a surrogate pair, as an agent that streams its text may.
var lenient = jsontext.AllowInvalidUTF8(true)

// Error is the error member of a response.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitzero"`
}

// Errorf makes an error without data.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Message is a request, a notification or a response.
type Message struct {
	// ID is nil in a notification, and in no other message.
	ID Raw `json:"id,omitzero"`
	// Method is empty in a response, and in no other message.
	Method string `json:"method,omitzero"`
	Params Raw    `json:"params,omitzero"`
	Result Raw    `json:"result,omitzero"`
	Error  *Error `json:"error,omitzero"`
}

// Key is equal for ids that are equal, however their strings are escaped.
func Key(id Raw) string {
	var text string
	if id.Kind() == '"' && json.Unmarshal(id, &text, lenient) == nil {
		return `"` + text
	}
	return string(id)
}

// Decode fills v from raw, ignoring members that v lacks. Names match exactly.
func Decode(raw Raw, v any) error {
	if raw == nil {
		return nil
	}
	if err := json.Unmarshal(raw, v, lenient); err != nil {
		return Errorf(InvalidParams, "Invalid params: %.200v", err)
	}
	return nil
}

// Encode returns v as JSON on one line. v must be of a type that has a JSON form.
func Encode(v any) Raw {
	raw, err := json.Marshal(v, lenient, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return raw
}

// entry is one message of a line. With fault set, only its ID has meaning,
// and fault is the answer that it is owed.
type entry struct {
	Message
	fault *Error
}

func faulty(id Raw, code int, message string) entry {
	if id == nil {
		id = Raw("null")
	}
	return entry{Message{ID: id}, &Error{Code: code, Message: message}}
}

// parseLine returns no entry for a blank line. batch says that the answers
// belong in an array.
func parseLine(line []byte) (entries []entry, batch bool) {
	raw := Raw(bytes.Trim(line, " \t\r\n"))
	switch {
	case len(raw) == 0:
		return nil, false
	case !utf8.Valid(raw) || !raw.IsValid(lenient):
		return []entry{faulty(nil, ParseError, "Parse error: a line must be one JSON value in UTF-8, with no member named twice")}, false
	case raw.Kind() != '[':
		return []entry{parseMessage(raw)}, false
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(raw), lenient)
	// The line is valid, so reading it cannot fail.
	for _, _ = decoder.ReadToken(); decoder.PeekKind() != ']' && len(entries) <= maxBatch; {
		element, _ := decoder.ReadValue()
		entries = append(entries, parseMessage(element))
	}
	if len(entries) == 0 || len(entries) > maxBatch {
		return []entry{faulty(nil, InvalidRequest, fmt.Sprintf("Invalid Request: a batch holds from 1 to %d messages", maxBatch))}, false
	}
	return entries, true
}

// parseSingle is parseLine without batches. It leaves a member named twice and
// bad UTF-8 in the parameters to whoever reads those, who can answer with the id.
func parseSingle(line []byte) (entries []entry, batch bool) {
	raw, twice := Raw(bytes.Trim(line, " \t\r\n")), jsontext.AllowDuplicateNames(true)
	switch {
	case len(raw) == 0:
		return nil, false
	case !raw.IsValid(lenient, twice):
		return []entry{faulty(nil, ParseError, "Parse error: a line must be one JSON value")}, false
	case raw.Kind() == '[':
		return []entry{faulty(nil, InvalidRequest, "Invalid Request: batches are not supported")}, false
	}
	return []entry{parseMessage(raw, twice)}, false
}

func parseMessage(raw Raw, options ...json.Options) entry {
	var m struct {
		Version Raw `json:"jsonrpc"`
		ID      Raw `json:"id"`
		Method  Raw `json:"method"`
		Params  Raw `json:"params"`
		Result  Raw `json:"result"`
		Error   Raw `json:"error"`
	}
	if raw.Kind() != '{' || json.Unmarshal(raw, &m, append(options, lenient)...) != nil {
		return faulty(nil, InvalidRequest, "Invalid Request: a message must be an object")
	}
	if kind := m.ID.Kind(); m.ID != nil && kind != '"' && kind != '0' && kind != 'n' || len(m.ID) > maxIDBytes {
		return faulty(nil, InvalidRequest, "Invalid Request: id must be a string, a number or null, of at most 1 KiB")
	}
	if m.Method == nil && m.ID != nil && (m.Result != nil || m.Error != nil) {
		return entry{Message: parseResponse(m.ID, m.Result, m.Error)}
	}
	var version, method string
	switch kind := m.Params.Kind(); {
	case Decode(m.Version, &version) != nil || version != "2.0":
		return faulty(m.ID, InvalidRequest, `Invalid Request: jsonrpc must be "2.0"`)
	case Decode(m.Method, &method) != nil || method == "":
		return faulty(m.ID, InvalidRequest, "Invalid Request: method must be a name")
	case kind == 'n':
		// JSON-RPC has no null params, but the SDKs write them for none.
		m.Params = nil
	case m.Params != nil && kind != '{' && kind != '[':
		return faulty(m.ID, InvalidRequest, "Invalid Request: params must be an object or an array")
	}
	return entry{Message: Message{ID: m.ID, Method: method, Params: m.Params}}
}

// parseResponse finds no fault, since answering a response could start an
// exchange of errors that never ends.
func parseResponse(id, result, failure Raw) Message {
	if failure == nil || failure.Kind() == 'n' && result != nil {
		return Message{ID: id, Result: result}
	}
	var e struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
		Data    Raw    `json:"data"`
	}
	if failure.Kind() != '{' || Decode(failure, &e) != nil {
		return Message{ID: id, Error: Errorf(InternalError, "the peer answered with a malformed error")}
	}
	m := Message{ID: id, Error: &Error{Code: e.Code, Message: e.Message}}
	if e.Data != nil {
		m.Error.Data = e.Data
	}
	return m
}

func (m Message) encode() Raw {
	return Encode(struct {
		Version string `json:"jsonrpc"`
		Message
	}{"2.0", m})
}
