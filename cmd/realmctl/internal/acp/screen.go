package acp

import (
	"realm/cmd/realmctl/internal/jsonrpc"
)

// offer rewrites the editor's initialize to say what the agent will really
// find: Realm's files and terminals, and none of the editor's extensions.
func offer(params jsonrpc.Raw) (jsonrpc.Raw, error) {
	p, capabilities := members{}, members{}
	if err := jsonrpc.Decode(params, &p); err != nil {
		return nil, err
	}
	if err := jsonrpc.Decode(p["clientCapabilities"], &capabilities); err != nil {
		return nil, err
	}
	offered := object{"fs": object{"readTextFile": true, "writeTextFile": true}, "terminal": true}
	for name, value := range capabilities {
		if offered[name] == nil && name != "auth" && name != "_meta" {
			offered[name] = value
		}
	}
	p["protocolVersion"], p["clientCapabilities"] = jsonrpc.Encode(protocolVersion), jsonrpc.Encode(offered)
	return jsonrpc.Encode(p), nil
}

// introduction is what the editor gets of the agent's answer to initialize.
type introduction struct {
	ProtocolVersion   jsonrpc.Raw  `json:"protocolVersion"`
	AgentCapabilities jsonrpc.Raw  `json:"agentCapabilities,omitzero"`
	AgentInfo         jsonrpc.Raw  `json:"agentInfo,omitzero"`
	AuthMethods       []authMethod `json:"authMethods"`
}

type authMethod struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description,omitzero"`
	Type        string `json:"type,omitzero"`
}

// screenIntroduction keeps only the ways of logging in that the agent performs
// itself. For a "terminal" one, or one with a command in its _meta, the
// editor would run a program on the host with the agent's choice of arguments
// and environment.
func screenIntroduction(reply jsonrpc.Reply) jsonrpc.Reply {
	return func(result any, refusal *jsonrpc.Error) {
		var answer introduction
		if refusal == nil && jsonrpc.Decode(jsonrpc.Encode(result), &answer) != nil {
			refusal = jsonrpc.Errorf(jsonrpc.InternalError, "the agent's answer to initialize is malformed")
		}
		var kept []authMethod
		for _, method := range answer.AuthMethods {
			if method.Type == "" || method.Type == "agent" {
				kept = append(kept, method)
			}
		}
		answer.AuthMethods = kept
		reply(answer, refusal)
	}
}

// confine refuses parameters that name a working folder outside the workspace.
// It goes by member, not by method, since new ways to open a session keep coming.
func confine(params jsonrpc.Raw, workspace string) (jsonrpc.Raw, error) {
	var p members
	if params.Kind() != '{' || jsonrpc.Decode(params, &p) != nil || p["cwd"] == nil || p["cwd"].Kind() == 'n' {
		return params, nil
	}
	var named struct {
		Cwd    string   `json:"cwd"`
		Others []string `json:"additionalDirectories"`
	}
	err := jsonrpc.Decode(params, &named)
	dirs := append([]string{named.Cwd}, named.Others...)
	for i := 0; err == nil && i < len(dirs); i++ {
		dirs[i], err = inside(dirs[i], workspace)
	}
	if p["cwd"] = jsonrpc.Encode(dirs[0]); len(dirs) > 1 {
		p["additionalDirectories"] = jsonrpc.Encode(dirs[1:])
	}
	return jsonrpc.Encode(p), err
}
