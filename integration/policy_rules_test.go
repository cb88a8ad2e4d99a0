package integration

import (
	"testing"

	"realm/integration/internal/rig"
)

func TestPolicyCheckWarnsOfARuleThatLeadsElsewhere(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.SetPolicy(map[string]any{"credentialDeny": []string{"~/project/secrets/", r.Path("prod.json"), "/deploy/key"}})
	r.Ctl("policy", "check").OK().Omits("warning")
	r.SetPolicy(map[string]any{"protect": []string{"Makefile", "~/other/Makefile"}})
	r.Ctl("policy", "check").OK().Says(`warning: protect[1], "~/other/Makefile"`, "hint: ")
	r.Ctl("policy", "check", "--json").OK().Says(`"warnings"`)
}
