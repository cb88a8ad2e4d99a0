package client

import (
	"encoding/json"
	"sync"

	"google.golang.org/protobuf/proto"

	api "realm/shim/api/v1"
	"realm/shim/tool"
)

// warmCodecs has protobuf and JSON build their tables for what a command
// exchanges. They do so on first use, which is a tenth of a short client's
// life; here it runs beside the search for the session.
var warmCodecs = sync.OnceFunc(func() {
	for _, m := range []proto.Message{
		&api.SessionResponse{Snapshot: api.NewSnapshot(tool.Status{})},
		&api.StreamInput{Input: &api.StreamInput_Start{Start: &api.StreamStart{Call: &api.CallRequest{}, Stdio: &api.Stdio{}}}},
		&api.StreamOutput{Output: &api.StreamOutput_Opened{Opened: &api.Descriptors{}}},
		&api.CallResponse{},
	} {
		proto.Size(m)
	}
	_, _ = json.Marshal([]any{tool.ExecParams{}, tool.ExecResult{}})
})
