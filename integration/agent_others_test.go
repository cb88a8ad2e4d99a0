//go:build long

package integration

import (
	"fmt"
	"testing"

	"realm/integration/internal/rig"
	"realm/integration/internal/scripted"
)

var otherAgents = []realAgent{
	{
		name: "codex", peers: "mcp", program: "@openai/codex/bin/codex.js",
		endpoint: "api.openai.com", variable: "CODEX_API_KEY", headless: []string{"exec", "-m", "gpt-5", "do the three steps"}, instructions: ".codex/AGENTS.md", ready: "YOLO",
		loginFiles: [][2]string{{".codex/auth.json", fmt.Sprintf(
			`{"auth_mode":"chatgpt","tokens":{"id_token":%q,"access_token":%q,"refresh_token":%q,"account_id":"a1"},"last_refresh":"2020-01-01T00:00:00Z"}`,
			jwt(`"email":"user@example.com","https://api.openai.com/auth":{"chatgpt_plan_type":"plus","chatgpt_account_id":"a1"}`), expiredToken, realRefresh)},
			// The scripted model reads no zstd.
			{".codex/config.toml", "[features]\nenable_request_compression = false\n"},
		},
	},
	{
		name: "gemini", peers: "mcp", program: "@google/gemini-cli/bundle/gemini.js",
		endpoint: "generativelanguage.googleapis.com", variable: "GEMINI_API_KEY", headless: []string{"-m", "gemini-2.5-pro", "-p", "do the three steps"}, instructions: ".gemini/GEMINI.md", ready: "Type your",
		loginFiles: [][2]string{
			{".gemini/oauth_creds.json", fmt.Sprintf(`{"access_token":%q,"refresh_token":%q,"token_type":"Bearer","expiry_date":1000}`, expiredToken, realRefresh)},
			{".gemini/settings.json", `{"security":{"auth":{"selectedType":"oauth-personal"}}}`},
		},
	},
	{
		name: "opencode", peers: "opencode", program: "opencode-linux-x64/bin/opencode",
		endpoint: "api.anthropic.com", variable: "ANTHROPIC_API_KEY", headless: []string{"run", "do the three steps"}, instructions: ".config/opencode/AGENTS.md", ready: "Ask anything",
	},
}

func TestOtherAgentsRunWithTheirKeysOutside(t *testing.T) {
	for _, a := range otherAgents {
		t.Run(a.name, func(t *testing.T) {
			rig.Each(t, func(_ *testing.T, r *rig.Rig) { runsWithItsKeyOutside(r, a) })
		})
	}
}

// The files are as `realmctl host install` advises.
func TestOtherAgentsHaveTheToolsThatAreTurnedOffOutside(t *testing.T) {
	for i, file := range [][2]string{
		{".codex/config.toml", "sandbox_mode = \"read-only\"\n[features]\nshell_tool = false\n"},
		{".gemini/policies/realm.toml", "[[rule]]\ntoolName = [\"run_shell_command\"]\ndecision = \"deny\"\npriority = 900\n"},
	} {
		a := otherAgents[i]
		t.Run(a.name, func(t *testing.T) {
			w := newAgentWorld(rig.New(t, rig.Ordinary()), a)
			w.useKey()
			w.r.Write(w.r.Home+"/"+file[0], file[1])
			w.run(a.headless...).OK().Says(scripted.Done, "3 added").Omits("realm.toml")
		})
	}
}

func TestOtherAgentsRefreshTheirLoginsOutside(t *testing.T) {
	for _, a := range otherAgents[:2] {
		t.Run(a.name, func(t *testing.T) {
			rig.Each(t, func(_ *testing.T, r *rig.Rig) { refreshesItsLoginOutside(r, a) })
		})
	}
}

func TestOtherAgentsAskNothingOnATerminal(t *testing.T) {
	for _, a := range otherAgents {
		t.Run(a.name, func(t *testing.T) {
			w := newAgentWorld(rig.New(t, rig.Ordinary()), a)
			w.useKey()
			// On a terminal Codex takes its key from here alone.
			w.r.Write(w.r.Home+"/.codex/auth.json", fmt.Sprintf(`{"auth_mode":"apikey","OPENAI_API_KEY":%q}`, usersKey))
			term := w.promptOnATerminal(map[string]string{"codex": "-m gpt-5", "gemini": "-m gemini-2.5-pro"}[a.name])
			w.checkKeyStayedOutside()
			w.r.Ctl("down").OK().Says(a.name)
			term.expect("the session ended under " + a.name)
			w.checkSteps()
		})
	}
}
