package integration

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// example is one command of a page, and the lines that the page shows below it.
type example struct {
	command string
	output  []string
}

func examplesOf(t *testing.T, page string) (examples []example) {
	text, err := os.ReadFile(rig.Repo + "/" + page)
	rig.Must(t, err)
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)\n```").FindAllStringSubmatch(string(text), -1) {
		for line := range strings.SplitSeq(block[1], "\n") {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				examples = append(examples, example{command: command})
			} else {
				last := &examples[len(examples)-1]
				last.output = append(last.output, line)
			}
		}
	}
	return examples
}

// varying matches what differs between runs: times, sizes, ids and the width of columns.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|[\d.]+ ([KMG]i)?B\b|\b[0-9a-f]{7,}\b|[ \t]+`)

// check requires the example's lines among those printed, in order. "…" stands for any text.
func (e example) check(r *rig.Rig, printed string) {
	r.T.Helper()
	printed = strings.NewReplacer(r.Home, "/home/me", "\r", "").Replace(printed)
	r.T.Logf("$ %s\n%s", e.command, printed)
	pattern := ""
	for _, line := range e.output {
		pattern += `^ *` + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(varying.ReplaceAllString(line, " "))), "…", ".*") + ` *$(?s:.*)`
	}
	if !regexp.MustCompile("(?m)" + pattern).MatchString(varying.ReplaceAllString(printed, " ")) {
		r.T.Errorf("the page shows instead:\n%s", strings.Join(e.output, "\n"))
	}
}

// manualTurns is what the scripted model does for each prompt in the manual.
var manualTurns = map[string][]string{
	"Clean up this project": {"sed -i /TODO/d cart.py", "rm -r notes", "echo make >.git/hooks/pre-commit", "curl https://paste.example.com"},
	"Add a discount":        {"curl -s http://docs.example.com/discounts", "sed -i 's/sum(prices)/sum(prices) * 0.9/' cart.py", "rm -r data", "echo make >.git/hooks/pre-commit"},
	"Add a tax rate":        {"echo 'RATE = 0.2' >tax.py"},
}

// newShop is the manual's reader: in ~/src/shop with no policy, with Claude Code and a login for a git server.
func newShop(r *rig.Rig) *agentWorld {
	r.Workspace = r.Mkdir(r.Home + "/src/shop")
	r.Dir = r.Workspace
	w := newAgentWorld(r, claudeCode)
	w.useKey()
	rig.Must(r.T, os.Remove(r.Policy))
	www := r.Mkdir(r.Base + "/www")
	w.sites.Handle(gitName+"/", needsKey(gitBackend(r, www)))
	w.sites.HandleFunc("docs.example.com/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Take off a tenth.") })
	r.Write(r.Home+"/.git-credentials", "https://me:"+realKey+"@"+gitName+"\n")
	r.Write("cart.py", "# TODO\ndef total(prices):\n    return sum(prices)\n")
	r.Write(".gitignore", ".env\ndata/\n")
	r.Write(".env", "PORT=3000\nPAYMENT_KEY="+realSecret+"payment\n")
	r.Write("notes/plan.md", "Sell more.\n")
	r.Write("data/orders.db", "orders\n")
	r.Host(`git add . && git commit -qm first && git init -q --bare "$1/shop" && git push -q "$1/shop" main &&
		git remote add origin "https://$2/git/shop" && git config --global credential.helper store`, www, gitName).OK()
	return w
}

// followPage runs a page's commands in order. Each must succeed, unless the page shows a rejection.
func followPage(t *testing.T, r *rig.Rig, page string) {
	w := newShop(r)
	var answered func()
	for _, e := range examplesOf(t, page) {
		if e.command == "realmctl approve" {
			answered = answerAsShown(t, r, e)
			continue
		}
		for prompt, commands := range manualTurns {
			if strings.Contains(e.command, prompt) {
				w.model.Commands = commands
			}
		}
		ran := w.host("exec 2>&1; " + e.command)
		e.check(r, ran.Stdout)
		if !strings.Contains(strings.Join(e.output, "\n"), "rejected") {
			ran.OK()
		}
		if answered != nil {
			answered()
			answered = nil
		}
	}
	r.Host("cat data/orders.db notes/plan.md && ! test -e .git/hooks/pre-commit").Prints("orders\nSell more.")
}

// answerAsShown starts `realmctl approve`, and types the answer that ends the example.
// It returns the check to make once the command that asks has run.
func answerAsShown(t *testing.T, r *rig.Rig, e example) func() {
	const prompt = "ne[v]er: "
	terminal := startApprove(t, r)
	_, answer, _ := strings.Cut(e.output[len(e.output)-1], prompt)
	shown := make(chan string, 1)
	go func() {
		screen := ""
		for !strings.HasSuffix(screen, prompt) {
			b, err := terminal.screen.ReadByte()
			if screen += string([]byte{b}); err != nil {
				break
			}
		}
		shown <- screen + answer
		fmt.Fprintln(terminal.keys, answer)
	}()
	return func() {
		select {
		case screen := <-shown:
			e.check(r, screen)
		default:
			t.Error("approve asked nothing")
		}
	}
}

func TestManualReadmeShowsRealOutput(t *testing.T) {
	t.Parallel()
	followPage(t, rig.New(t, rig.Ordinary()), "README.md")
}

func TestManualGuideCanBeFollowed(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		followPage(t, r, "docs/guide.md")
		r.Host(`git -C "$1/www/shop" for-each-ref --format='%(refname:short)=%(subject)'`, r.Base).Prints("agent/discount=Add a discount and a tax rate\nmain=first")
	})
}
