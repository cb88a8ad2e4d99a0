package hostfs

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"realm/spec"
)

func TestReadRanges(t *testing.T) {
	// Long enough for lines to straddle the copy's chunks.
	var lines []string
	for i := range 20000 {
		lines = append(lines, fmt.Sprintf("line %d\n", i+1))
	}
	lines = append(lines, "no newline")
	whole := strings.Join(lines, "")
	p := newFixture(t, "f="+whole).at("f")
	for part, want := range map[Range]string{
		{}:                                 whole,
		{FirstLine: 2, LastLine: 2}:        lines[1],
		{FirstLine: 3000, LastLine: 15000}: strings.Join(lines[2999:15000], ""),
		{FirstLine: 20001}:                 "no newline",
		{FirstLine: 20002}:                 "",
		{LastLine: 1, MaxBytes: 7}:         lines[0],
		{FirstLine: 9999, MaxBytes: 12}:    "line 9999\nli",
	} {
		var got strings.Builder
		r, err := p.Read(context.Background(), &got, part)
		if got.String() != want || err != nil || r.Lines != 20001 || r.Bytes != int64(len(whole)) || r.Truncated != (part.MaxBytes == 12) {
			t.Errorf("%+v: %.40q, %+v, %v", part, got.String(), r, err)
		}
	}
}

func TestReplace(t *testing.T) {
	one := func(old, to string, all bool) Replacement { return Replacement{[]byte(old), []byte(to), all} }
	for _, c := range []struct {
		content string
		edits   []Replacement
		want    string
	}{
		{"a\r\n\xffb", []Replacement{one("b", "$1", false)}, "a\r\n\xff$1"},
		{"a b", []Replacement{one("a", "c", false), one("c b", "", false)}, ""},
		{"a a", []Replacement{one("a", "aa", true)}, "aa aa"},
		{"a\nb\na", []Replacement{one("a", "c", false)}, "EDIT_AMBIGUOUS: the old text of edit 1 is in more than one place, first at lines 1 and 3"},
		{"aaa", []Replacement{one("aa", "c", false)}, "EDIT_AMBIGUOUS: the old text of edit 1 is in more than one place, first at lines 1 and 1"},
		{"a", []Replacement{one("a", "b", false), one("a", "c", true)}, "EDIT_NO_MATCH: the old text of edit 2 is not in the file"},
		{"aaaa", []Replacement{one("a", "bbb", true)}, "LIMIT_EXCEEDED: edit 1 would take the file over the limit of 10 bytes"},
	} {
		got, _, err := Replace(context.Background(), []byte(c.content), c.edits, 10)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != c.want {
			t.Errorf("%q: %q, want %q", c.content, got, c.want)
		}
	}
}

func TestList(t *testing.T) {
	p := newFixture(t, "a/b/c=", ".ssh/known=", "out -> ../ws-other", "z=").at(".")
	for limits, want := range map[ListLimits]string{
		{1, 99, 99}: ".ssh a out../ws-other z false",
		{2, 99, 99}: ".ssh a a/b out../ws-other z false",
		{9, 6, 99}:  ".ssh a a/b a/b/c out../ws-other z false",
		{9, 5, 99}:  ".ssh a a/b out../ws-other z true",
		{9, 99, 6}:  ".ssh a true",
	} {
		entries, truncated, err := p.List(context.Background(), defaultJudge, limits)
		got := ""
		for _, e := range entries {
			got += e.Name + e.Target + " "
		}
		if got += fmt.Sprint(truncated); got != want || err != nil {
			t.Errorf("%+v: %q, %v, want %q", limits, got, err, want)
		}
	}
}

func TestSearch(t *testing.T) {
	f := newFixture(t, "a.go=one\r\nhit two\r\n", "d/b.go=hit", "d/bin=hit\x00", "big="+strings.Repeat("hit", 999), "omit/c.go=hit",
		"long="+strings.Repeat("x", 50)+"hit"+strings.Repeat("y", 50), ".env=hit", ".ssh/x.go=hit", "link -> .env", "out -> $OUT")
	for _, c := range []struct {
		glob, pattern string
		most          int
		want          string
	}{
		{"*.go", "", 9, "{[{a.go 0 } {d/b.go 0 }] 1 false}"},
		{"./d/*", "", 9, "{[{d/b.go 0 } {d/bin 0 }] 1 false}"},
		{"", "hit|canary", 9, "{[{a.go 2 hit two} {d/b.go 1 hit} {long 1 …xxhityyy…}] 4 false}"},
		{"*.go", "two$", 9, "{[{a.go 2 hit two}] 1 false}"},
		{"*.go", "hit", 1, "{[{a.go 2 hit two}] 1 true}"},
	} {
		q := Query{Glob: c.glob, Omit: []string{"omit"}, MaxMatches: c.most, MaxBytes: 999, MaxFileBytes: 999, MaxLineBytes: 8}
		if c.pattern != "" {
			q.Pattern = regexp.MustCompile(c.pattern)
		}
		if found, err := f.at(".").Search(context.Background(), defaultJudge, q); fmt.Sprint(found) != c.want || err != nil {
			t.Errorf("%q %q: %v, %v, want %s", c.glob, c.pattern, found, err, c.want)
		}
	}
	late, cancel := context.WithDeadline(context.Background(), time.Now())
	defer cancel()
	if found, err := f.at(".").Search(late, defaultJudge, Query{MaxMatches: 99, MaxBytes: 999}); !found.Truncated || err != nil {
		t.Errorf("past its deadline: %v, %v", found, err)
	}
}

func TestTheSieveLosesNoMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	draw := func(most int, parts ...string) (s string) {
		for range 1 + random.IntN(most) {
			s += parts[random.IntN(len(parts))]
		}
		return s
	}
	held := 0
	for range 20000 {
		pattern, err := regexp.Compile(draw(6, "s", "K", "k", "é", "|", "(?i)", "(s|k)", "(kS|)", "+", "*", "?", "{0,2}", ".", "[sS]", "^"))
		if err != nil {
			continue
		}
		// \u212a is the kelvin sign.
		line := []byte(draw(4, "s", "S", "ſ", "k", "K", "\u212a", "É", "\xff"))
		if !newSieve(pattern).passes(line) {
			if held++; pattern.Match(line) {
				t.Fatalf("%q matches %q", pattern, line)
			}
		}
	}
	if held == 0 {
		t.Error("the sieve held nothing back")
	}
}

func TestRemove(t *testing.T) {
	f := newFixture(t, ".git/config=", ".git/modules/m/config=", "clone/.git/config=", "clone/.git/hooks/h=", "clone/out -> $OUT",
		"app/a=", "app/z/.env=", "link -> app", "empty/")
	before := treeOf(f.root)
	for path, want := range map[string]spec.Code{
		".": spec.ProtectedPathDenied, ".git": spec.ProtectedPathDenied, ".git/modules": spec.ProtectedPathDenied,
		"clone/.git": spec.ProtectedPathDenied, "clone/.git/hooks": spec.ProtectedPathDenied, "app": spec.CredentialPathDenied,
	} {
		_, err := f.remove(path, true)
		f.wantCode(err, want)
	}
	_, err := f.remove("clone", false)
	f.wantCode(err, spec.WrongFileType)
	f.wantTree(before)
	for path, want := range map[string]int{"clone": 6, "link/": 1, "empty": 1, "absent/x": 0} {
		if got, err := f.remove(path, true); got != want || err != nil {
			t.Errorf("remove(%q) = %d, %v, want %d", path, got, err, want)
		}
	}
	f.wantTree(".git/, .git/config=, .git/modules/, .git/modules/m/, .git/modules/m/config=, app/, app/a=, app/z/, app/z/.env=")
}
