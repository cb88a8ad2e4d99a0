package redact

import (
	"strings"
	"testing"
)

// check takes texts in which what is to be redacted stands between « and ».
func check(t *testing.T, clean func(string) string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		want := text
		if before, rest, marked := strings.Cut(text, "«"); marked {
			_, after, _ := strings.Cut(rest, "»")
			want = before + Mark + after
		}
		if got := clean(strings.NewReplacer("«", "", "»", "").Replace(text)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTokensLeavesCodeWorking(t *testing.T) {
	check(t, Tokens,
		`secret = base64.b64decode("aGk=")`, `key: z3.core.ZodTypeV4<any>`, `token = aB1cD2eF3gH4iJ5kL6(x)`, `secret = base64.b64decode`, `key: ed25519.Ed25519PublicKey,`,
		`{key: "toBase64UrlString", auth: e.t1.n2.aB.cD.r3.x4}`, `u="http://"+a+":"+b+"@"`, `postgres://u:${PW}@db`, `postgres://%s:%s@db`,
		`secret = "«x7Kq2Vb9Lm4Tz8Rw1Yc6»"`, `API_KEY=«9f86d081884c7d659a2feaa0»`, `token: «ab.x7Kq2Vb9Lm4Tz8Rw1Yc6»`, `key: «x7Kq2Vb9Lm4Tz8Rw1Yc6»<br>`, `<b>key: «x7Kq2Vb9Lm4Tz8Rw1Yc6»</b>`,
		`postgres://u:«pw%40x»@db`, `postgres://u:«%40pa$s»@db`)
}

func TestSettingGoesByTheNameOfAWordLikeValue(t *testing.T) {
	check(t, Setting,
		`X-Api-Key: «word»`, `--header=Authorization: Bearer «word»`, `curl -H 'X-Auth-Token: «word»' x`, `PGPASSWORD=«word» psql`, `--env=DB_PASS=«word»`,
		`run --token «word» --port 80`, `https://example.com/?a=b&api_key=«word»&c=d`,
		`Authorization: Bearer ${T}`, `Authorization:${T}`, `Bash(gh auth:*)`, `--max-tokens=4096`, `KEY=$OTHER run`, `Accept: text/plain`, `the key: be brief`)
}

func TestNamesSecret(t *testing.T) {
	for name, want := range map[string]bool{
		"PGPASSWORD": true, "NGROK_AUTHTOKEN": true, "DB_PASS": true, "MYSQL_PWD": true, "API_KEYS": true, "apiKey": true,
		"PWD": false, "passThrough": false, "bypass": false, "keybinds": false, "tokenizer": false, "PGPASSWORD_FILE": false,
	} {
		if NamesSecret(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}
