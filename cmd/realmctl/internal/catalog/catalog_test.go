package catalog

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"realm/spec"
)

// The policy's reader refuses unknown keys and bad places, which Find does not look for.
func TestDescriptionsAreValidInAPolicy(t *testing.T) {
	manual, _ := os.ReadFile("../../../../docs/agents.md")
	_, example, _ := strings.Cut(string(manual), "```json\n")
	example, _, _ = strings.Cut(example, "```")
	policies := map[string]string{"the manual's example": example}
	for _, name := range Names(&spec.Policy{}) {
		data, _ := descriptions.ReadFile(name + ".json")
		policies[name] = `{"agents":{"mine":` + string(data) + `}}`
	}
	for name, policy := range policies {
		path := t.TempDir() + "/policy.json"
		if err := os.WriteFile(path, []byte(policy), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := spec.LoadPolicy(path); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestClaudeCodeHasApprovedTheStandIn(t *testing.T) {
	agent, _ := Find("claude", &spec.Policy{})
	defaults, _ := json.Marshal(agent.Settings[".claude.json"].Default)
	if standIn := (spec.Secret{Env: "ANTHROPIC_API_KEY"}).StandIn(); !strings.Contains(string(defaults), `"`+standIn[len(standIn)-20:]+`"`) {
		t.Errorf("%s lacks the end of %s", defaults, standIn)
	}
}

func TestPolicyTakesThePlaceOfADescription(t *testing.T) {
	if agent, err := Find("claude", &spec.Policy{Agents: map[string]spec.Agent{"claude": {Program: "mine"}}}); err != nil || agent.Program != "mine" || agent.Models != nil {
		t.Errorf("got %+v (%v)", agent, err)
	}
}
