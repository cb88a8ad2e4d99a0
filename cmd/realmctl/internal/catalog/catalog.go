// Package catalog has the descriptions of the agents that Realm knows. They are
// in the form of the policy's agents key, which docs/agents.md explains.
package catalog

import (
	"embed"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"realm/spec"
)

//go:embed *.json
var descriptions embed.FS

// opencodePlugin is a file of its own so that it can be type-checked.
//
//go:embed opencode.js
var opencodePlugin string

// Names lists the agents that can be run under a policy.
func Names(policy *spec.Policy) []string {
	names := slices.Collect(maps.Keys(policy.Agents))
	entries, _ := descriptions.ReadDir(".")
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".json"))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Find returns an agent's description. The policy's takes the place of Realm's own.
func Find(name string, policy *spec.Policy) (spec.Agent, error) {
	agent, described := policy.Agents[name]
	if described {
		return agent, nil
	}
	data, err := descriptions.ReadFile(name + ".json")
	if err != nil {
		return agent, spec.Errorf(spec.SchemaInvalid, "no agent is called %q", name).
			WithHint("name one of %s; or describe it under agents in the policy", strings.Join(Names(policy), ", "))
	}
	if err = json.Unmarshal(data, &agent); err == nil && name == "opencode" {
		agent.Files[".config/opencode/plugins/realm.js"] = opencodePlugin
	}
	return agent, err
}

// Yolo returns agent with its permission prompts off.
func Yolo(name string, agent spec.Agent) (spec.Agent, error) {
	if agent.Yolo == nil {
		return agent, spec.Errorf(spec.SchemaInvalid, "the description of %s does not say how to turn its prompts off", name).
			WithHint("add yolo to it in the policy, or leave --yolo out")
	}
	env := map[string]string{}
	maps.Copy(env, agent.Env)
	maps.Copy(env, agent.Yolo.Env)
	agent.Args, agent.Env = slices.Concat(agent.Args, agent.Yolo.Args), env
	return agent, nil
}
