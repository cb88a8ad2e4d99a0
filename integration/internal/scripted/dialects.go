package scripted

import (
	"io"
	"net/http"
	"strings"
)

func (m *Model) anthropic(w http.ResponseWriter, body string) {
	tool, words, id := m.next(body, `"type":"tool_result"`, "Bash", "bash")
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": words}, "end_turn"
	if tool != "" {
		block, stop = object{"type": "tool_use", "id": id, "name": tool, "input": object{}}, "tool_use"
		delta = object{"type": "input_json_delta", "partial_json": text(object{"command": words, "description": "a step"})}
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	stream(w,
		object{"type": "message_start", "message": object{"id": "msg_" + id, "type": "message", "role": "assistant", "model": "scripted", "content": []any{}, "usage": usage}},
		object{"type": "content_block_start", "index": 0, "content_block": block},
		object{"type": "content_block_delta", "index": 0, "delta": delta},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		object{"type": "message_stop"})
}

func (m *Model) openAI(w http.ResponseWriter, body string) {
	tool, words, id := m.next(body, `"type":"function_call_output"`, "exec_command")
	item := object{"type": "message", "id": id, "role": "assistant", "content": []object{{"type": "output_text", "text": words}}}
	if tool != "" {
		item = object{"type": "function_call", "call_id": id, "name": tool, "arguments": text(object{"cmd": words})}
	}
	stream(w,
		object{"type": "response.created", "response": object{"id": id}},
		object{"type": "response.output_item.done", "item": item},
		object{"type": "response.completed", "response": object{"id": id}})
}

func (m *Model) google(w http.ResponseWriter, path, body string) {
	tool, words, _ := m.next(body, `"functionResponse"`, "run_shell_command")
	part := object{"text": words}
	if tool != "" {
		part = object{"functionCall": object{"name": tool, "args": object{"command": words}}}
	}
	answer := object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}
	// A subscription's endpoint wraps the same answer.
	if strings.HasPrefix(path, "/v1internal") {
		answer = object{"response": answer, "currentTier": object{"id": "standard-tier"}, "cloudaicompanionProject": "scripted"}
	}
	if strings.HasSuffix(path, ":streamGenerateContent") {
		stream(w, answer)
	} else {
		_, _ = io.WriteString(w, text(answer))
	}
}
