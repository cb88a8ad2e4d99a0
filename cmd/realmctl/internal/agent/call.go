package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"realm/cmd/realmctl/internal/unusedimage"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// DefaultTimeoutMs ends a command that a model gave no timeout, since nobody
// is there to interrupt it.
const DefaultTimeoutMs = 120_000

// Result is the outcome of a call. It can have both parts, as a command that
// timed out does.
type Result struct {
	Tool string
	// Value is a JSON object, or nil.
	Value json.RawMessage
	Err   *spec.Error

	params json.RawMessage
}

// Call runs a tool for a model. Ending ctx kills its command. progress may be
// nil, and must not block.
func (s *Session) Call(ctx context.Context, name string, params json.RawMessage, progress func(message string)) Result {
	if string(params) == "null" {
		params = nil
	}
	request := client.Request{Tool: name, Params: params, Progress: progress}
	var value json.RawMessage
	var err error
	switch name {
	case "status":
		value, err = s.callStatus(ctx, request)
	case "exec":
		request.Params = withTimeout(params)
		fallthrough
	default:
		value, err = s.call(ctx, request)
	}
	return Result{Tool: name, Value: value, Err: forModel(err), params: params}
}

func (s *Session) call(ctx context.Context, r client.Request) (value json.RawMessage, err error) {
	c, err := s.wait(ctx, s.open(r.Tool == "retry"))
	if err != nil {
		return nil, err
	}
	if r.Tool == "read" {
		// Too short to be worth the extra messages that allow cancelling.
		ctx, r.Progress = context.WithoutCancel(ctx), nil
	}
	// Before, since the container may stop under the call; after, since retry may bring it up.
	s.placeLater(ctx, c)
	defer s.placeLater(ctx, c)
	err = c.Call(ctx, r, &value)
	return value, err
}

// callStatus fails only for bad parameters: a missing session is its answer.
func (s *Session) callStatus(ctx context.Context, r client.Request) (json.RawMessage, error) {
	var refusal error
	var amiss, remedy string
	status, cause := s.status(ctx, func(c *client.Client) (status tool.Status, err error) {
		amiss, remedy = unusedimage.Check(ctx, c)
		if err = c.Call(ctx, r, &status); err == nil {
			return status, nil
		}
		if spec.CodeOf(err) == spec.SchemaInvalid {
			refusal = err
		}
		// A shim that cannot audit the call can still describe itself.
		return c.Status(ctx)
	})
	if refusal != nil {
		return nil, refusal
	}
	value := statusValue{Status: status}
	if cause != nil {
		value.Hint = forModel(cause).Hint
	} else if status.State == tool.Error {
		value.Hint = "call the retry tool; if that fails, have the user run `realmctl doctor`"
	} else if amiss != "" {
		value.Hint = amiss + "; tell the user: " + remedy
	}
	return json.Marshal(value)
}

// statusValue adds the next step to a status that calls for one.
type statusValue struct {
	tool.Status
	Hint string `json:"hint,omitempty"`
}

// withTimeout leaves bad parameters as they are, for the dispatcher to refuse
// and record.
func withTimeout(params json.RawMessage) any {
	var p tool.ExecParams
	if spec.Decode(params, &p) != nil {
		return params
	}
	p.TimeoutMs = cmp.Or(p.TimeoutMs, DefaultTimeoutMs)
	return p
}

// forModel words the hint for a reader who has tools and cannot run realmctl.
func forModel(err error) *spec.Error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) {
		err = spec.Errorf(spec.Cancelled, "the call was cancelled")
	}
	e := spec.Classify(err, spec.Internal)
	switch e.Code {
	case spec.ToolTimeout:
		return e.WithHint("raise timeoutMs, or run a command that does not end by itself with job_start")
	case spec.ShimUnreachable:
		return e.WithHint("check what the call had done, then call the retry tool")
	}
	hint := regexp.MustCompile("run `realmctl( --fork \\S+)? retry`").ReplaceAllString(e.Hint, "call the retry tool")
	hint = regexp.MustCompile("with `realmctl( --fork \\S+)? status`").ReplaceAllString(hint, "with the status tool")
	if strings.Contains(hint, "`realmctl") && !strings.Contains(hint, "the user") {
		hint = "tell the user: " + hint
	}
	return e.WithHint("%s", hint)
}

// Structured is the value, with a refusal added under the key "error". It
// conforms to the tool's output schema.
func (r Result) Structured() json.RawMessage {
	if r.Err == nil && len(r.Value) > 0 {
		return r.Value
	}
	return r.structuredWith(map[string]any{})
}

func (r Result) structuredWith(fields map[string]any) json.RawMessage {
	var value map[string]json.RawMessage
	_ = json.Unmarshal(r.Value, &value)
	for key, field := range value {
		fields[key] = field
	}
	if r.Err != nil {
		fields["error"] = r.Err
	}
	// Nothing in it can fail to encode.
	encoded, _ := json.Marshal(fields)
	return encoded
}

// Text is the result as a model reads it best. A refusal comes first, as
// "CODE: reason" and a "hint:" line.
func (r Result) Text() string {
	text, _ := r.Render()
	return text
}

// Render returns Text and Structured. If the result was cut short, the latter
// also says how to go on.
func (r Result) Render() (rendered string, structured json.RawMessage) {
	t := text{params: r.params}
	t.Grow(len(r.Value) + 256)
	if r.Err != nil {
		t.line("%s", r.Err)
		t.hint(r.Err.Hint)
	}
	if len(r.Value) > 0 && string(r.Value) != "null" {
		if i := slices.IndexFunc(Tools(), func(t Tool) bool { return t.Name == r.Tool }); i < 0 || Tools()[i].render(&t, r.Value) != nil {
			t.line("%s", r.Value)
		}
	}
	if t.next != "" {
		// Some hosts show a model nothing but the structured value.
		more := map[string]any{"next": t.next}
		if t.nextLine > 0 {
			more["nextLine"] = t.nextLine
		}
		structured = r.structuredWith(more)
	} else {
		structured = r.Structured()
	}
	return strings.TrimSuffix(t.String(), "\n"), structured
}
