package integration

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

const dotEnv = "# was hunter2\nPORT=3000\nexport API_TOKEN='hunter2'\nDB=postgres://app:hunter2@localhost:5432/app\nTITLE=\"My Shop\"\n"

// initAnew is a new user's first command.
func initAnew(r *rig.Rig) rig.Result {
	rig.Must(r.T, os.Remove(r.Policy))
	return r.Ctl("init").OK()
}

func TestStandInHasTheNamesAndFollowsEdits(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write(".env", dotEnv)
		r.Write("web/.env.local", dotEnv)
		r.Write("web/.env.denied", dotEnv)
		r.SetPolicy(map[string]any{"envFiles": "standIn", "envPass": []string{"TI*"}, "credentialDeny": []string{"*.denied"}})
		r.Host("cat .env").Says("hunter2")
		r.Inside(`. ./.env; echo "$PORT $TITLE ${DB##*@}"; cat .env web/.env.local`).OK().Says("3000 My Shop localhost:5432/app", "API_TOKEN=").Omits("hunter2")
		r.Denied("cat web/.env.denied")
		r.Ctl("read", ".env").Refused(spec.CredentialPathDenied)

		var why tool.WhyPathResult
		if r.Ctl("why", "--json", ".env").OK().JSON(&why); why.Commands != "stand-in" || !slices.Equal(why.Variables.Real, []string{"PORT", "TITLE"}) {
			t.Errorf("why says %+v", why)
		}
		for _, save := range []string{"echo PORT=4000 >> .env", "sed -i s/4000/5000/ .env"} {
			want := r.Host(save + "; tail -1 .env").OK().Text()
			r.Inside("cat .env").OK().Says(want).Omits("hunter2")
		}
		before := r.Read(".env")
		for _, write := range []string{"echo A=1 >> .env", "sed -i s/5000/6000/ .env", "cp .env copy && mv copy .env", "rm .env"} {
			if r.Inside(write).Fails(); r.Read(".env") != before {
				t.Fatalf("%q changed the real file", write)
			}
		}
		newFork(r, "f")
		inFork(r, "f", "cat .env").OK().Says("PORT=5000").Omits("hunter2")
		r.Nowhere("hunter2", r.State+"/forks")
		if r.Ctl("fork", "accept", "f").OK(); r.Read(".env") != before {
			t.Error("an accept changed the real file")
		}
	})
}

func TestStandInIsNeverCommitted(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host("git init -q; echo PORT=1 > .env.test; git add -A; git commit -qm first").OK()
		r.Write(".env", dotEnv)
		r.Write(".env.test", dotEnv)
		r.SetPolicy(map[string]any{"envFiles": "standIn"})
		for _, add := range []string{"git add -f .env", "git commit -am all", "cp .env .env.example; git add .env.example"} {
			r.Inside(add).Fails().Says("is a stand-in here")
		}
		r.Inside("rm .env.example; touch new; git add -A -- . ':!.env.test' && git diff --cached --name-only").Prints("new")
		r.Host("git add -f .env").OK()

		r.Inside("cat .env.test").OK()
		r.Host("realmctl down; git config filter.enc.clean base64; echo '.env.* filter=enc' > .gitattributes").OK()
		r.Denied("git add .env.test")

		r.Host("realmctl down; rm .gitattributes; echo A=hunter2 >> .env.test").OK()
		r.SetPolicy(map[string]any{"envFiles": "standIn", "writeGate": "off"})
		r.Denied("cat .env.test")
	})
}

func TestStandInOfASecretWorksForItsHosts(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		w := newInternet(r, http.HandlerFunc(echoesRequest))
		r.Write(".env", "KEY=sk-"+strings.Repeat("a1B2", 10)+"\n")
		r.Env = append(r.Env, "REAL_KEY="+realKey)
		w.up(map[string]any{"envFiles": "standIn"})
		policy := secretPolicy(spec.Secret{FromEnv: "REAL_KEY"})
		policy["envFiles"] = "standIn"
		r.SetPolicy(policy)
		w.host("realmctl reload").OK()
		r.Inside("unset KEY; . ./.env; "+callAPI, "https://"+apiName).Says("key=true").Omits("sesame")
		r.Ctl("why", ".env").OK().Says("lent")
	})
}
