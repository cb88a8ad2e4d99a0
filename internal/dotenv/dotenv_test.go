package dotenv

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"realm/spec"
)

func shownAs(text string, policy spec.Policy) string {
	return strings.TrimSuffix(StandIn(text, &policy).Text, "\n"+ending)
}

func TestEverySpellingKeepsItsName(t *testing.T) {
	for _, line := range []string{
		"A=%s", "export A=%s", "  export\tA = %s", "A: %s", "A:%s", "declare -x A=\"%s\"", "'A'=%s", "\ufeffA=%s\r\n", "A='%s'", "A=`%s`",
		"A=\"one\n%s\nB=three\"", "A=\"a \\\" %s\"", "A=%s # HUSH", "A=one\\\nB=%s", "A=\"%s", "A='x'%s", "# B=HUSH\nA=%s\nHUSH\nnot HUSH = here",
	} {
		f := StandIn(fmt.Sprintf(line, "HUSH"), &spec.Policy{})
		if names := f.Names(Replaced); !slices.Equal(names, []string{"A"}) || len(f.Variables) != 1 || strings.Contains(f.Text, "HUSH") {
			t.Errorf("%q gives %q", line, f.Text)
		}
	}
	if got := shownAs("export spring.port-number = 80 # HUSH\rDEBUG: 'on'\nEMPTY= # HUSH\nÉTÉ=", spec.Policy{}); got != "export spring.port-number = 80\nDEBUG: 'on'\nEMPTY= \nÉTÉ=" {
		t.Errorf("%q", got)
	}
}

func TestABackslashBeforeTheLastQuoteSwallowsNoLine(t *testing.T) {
	got := shownAs("VITE_DIR=\"C:\\tmp\\\"\nPORT=4000\nPW=HUSH\nVITE_Q=\"x\"", spec.Policy{EnvPass: []string{"VITE_*"}})
	if !strings.Contains(got, "\nPORT=4000\nPW=") || strings.Contains(got, "HUSH") {
		t.Error(got)
	}
}

func TestPlainValuesAreKept(t *testing.T) {
	for _, line := range []string{
		"PORT=3000", "DB_PORT=\"5432\"", "AUTH_ENABLED=true", "API_KEY=", "NODE_ENV=development", "LOG_LEVEL=debug", "TZ=Europe/Berlin", "AWS_REGION=eu-west-1",
		"JWT_EXPIRES_IN=7d", "TOKEN_TTL=3600", "MAX_UPLOAD=1048576", "REDIS_DB=2", "HOST=0.0.0.0", "ADDR=:8080", "API=localhost:9000", "AUTH_URL=http://localhost:3000/api/v1",
		"REDIS_URL=redis://127.0.0.1:6379/0", "DATABASE_URL=postgres://app@localhost/my_app_dev", "DB=jdbc:postgresql://[::1]:5432/app", "DATABASE_URL=file:./dev.db",
		"DATABASE_URL=sqlite:///db.sqlite3", "CORS=http://localhost:3000,http://app.localhost", "UPLOADS=./var/uploads", "VITE_APP_TITLE=\"My App\"",
		"PORT=80\nURL=http://localhost:${PORT}/", "TOKEN=${OTHER_TOKEN}", "PORT=${PORT:-3000}", "BASE_PATH=/app", "TITLE=Cafe\u0301\u00a0Shop", "NODE_OPTIONS=--max-old-space-size=4096",
		"DB=postgres://localhost:5432/shop?sslmode=disable",
	} {
		if got := shownAs(line, spec.Policy{}); got != line {
			t.Errorf("%q became %q", line, got)
		}
	}
}

func TestADoubtfulValueIsSecret(t *testing.T) {
	for _, c := range [][2]string{
		{"PIN=%s", "4711"}, {"ACCOUNT=%s", "123456789"}, {"DB_PASSWORD=%s", "postgres"}, {"THING=%s", "hunter"}, {"PASS=%s", "localhost"}, {"PORT=%s", "hunter2"},
		{"X=$%s", "ecret"}, {"X=${Y:-%s}", "hunter"}, {"URL=http://localhost/?t=%s", "hunter"}, {"URL=http://%s@localhost/", "hunter"}, {"URL=redis://:%s@localhost", "hunter"},
		{"URL=http://localhost/hook/%s", "a8F3k2L9"}, {"URL=https://%s.example.com", "hunter"}, {"URL=https://example.com/%s", "hunter"}, {"URL=postgres://a:b#%s@h/d", "hunter"},
		{"URL=postgres://localhost:12/%s@db/x", "hunter"}, {"URL=http://localhost.%s.example.com", "hunter"}, {"APP_ENV=%s", "aB3dE5gH7jK9mN1pQ"}, {"SECRET_MODE_KEY=%s", "hunter"},
		{"K=-----BEGIN KEY-----\nMII\n%s=x\n-----END KEY-----", "hunter"}, {"K=abc\n%s==", "aHVudGVy"}, {"MIIabc\n%s=", "aGk"}, {"%s:password", "admin"}, {"%s=1", "ghpA8f3K2l9Qw7Er5Ty1Ui0"},
		{"SECRET_URL=http://localhost/%s", "hunter"}, {"URL=http://localhost/%s", "xKqWzPvLmNbRtYhG"}, {"URL=http://localhost/%s", "correct-horse-battery-staple"},
		{"K=\"open\nPORT=80\n%s\"x", "hunter"},
	} {
		if got := shownAs(fmt.Sprintf(c[0], c[1]), spec.Policy{}); strings.Contains(got, c[1]) {
			t.Errorf("%q shows in %q", c[1], got)
		}
	}
}

func TestStandInsHaveAUsableShape(t *testing.T) {
	for value, want := range map[string]string{
		"postgres://app:pw@localhost:5432/app":     "postgres://user:" + token("A") + "@localhost:5432/app",
		"mongodb+srv://app:pw@db.example.com/shop": "mongodb+srv://user:" + token("A") + "@" + Host + "/stand-in",
		"https://api.example.com":                  "https://" + Host,
		"sk_test_abc":                              "sk_test_" + token("A"),
		"ada@example.com":                          "user@" + Host,
		"987654":                                   "10000",
		`{"a":"b"}`:                                "{}",
	} {
		if got := shownAs("A="+value, spec.Policy{}); got != "A="+want {
			t.Errorf("%s became %s, want %s", value, got, want)
		}
	}
	key := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))
	got := strings.TrimPrefix(shownAs("A=base64:"+key, spec.Policy{}), "A=base64:")
	if raw, err := base64.StdEncoding.Strict().DecodeString(got); err != nil || len(raw) != 32 || got == key {
		t.Errorf("%s: %v", got, err)
	}
}

func TestThePolicyPassesAndLends(t *testing.T) {
	policy := spec.Policy{EnvPass: []string{"VITE_*"}, Secrets: []spec.Secret{{Env: "VITE_KEY"}}}
	f := StandIn("VITE_ID='a b'\nVITE_KEY=sk-real\nMY_VITE_ID=hunter", &policy)
	if want := "VITE_ID='a b'\nVITE_KEY=" + policy.Secrets[0].StandIn() + "\nMY_VITE_ID=" + token("MY_VITE_ID") + "\n" + ending; f.Text != want {
		t.Errorf("%q", f.Text)
	}
	if got := fmt.Sprint(f.Names(Kept), f.Names(Lent), f.Names(Replaced)); got != "[VITE_ID] [VITE_KEY] [MY_VITE_ID]" {
		t.Error(got)
	}
}

func FuzzStandIn(f *testing.F) {
	pieces := []string{"A", "PORT", "URL", "=", "=", ": ", "\n", "\n", "\"", "'", " #", "\\", "$A", "${URL}", "80", "http://localhost", "https://u:p@example.com/x", "export ", " ", "{", "}", "word"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var text strings.Builder
		for range random.IntN(16) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		f.Add("A=" + text.String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		once := StandIn(text, &spec.Policy{})
		if twice := StandIn(once.Text, &spec.Policy{}); twice.Text != once.Text {
			t.Errorf("%q gives %q, and then %q", text, once.Text, twice.Text)
		}
	})
}
