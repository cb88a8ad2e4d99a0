package grants

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// These two answers are sent as a call of the allow tool, not of approve_answer.
const answerSession, answerAlways = "session", "always"

const approvePrompt = "Allow it? [o]nce, for the [s]ession, [a]lways, [n]o, ne[v]er: "

// ApproveCommand is `realmctl approve`.
func ApproveCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "approve", Short: "Be asked about each refused connection while it waits", Args: cobra.NoArgs,
		Long: "While this runs, a connection that is not allowed waits up to a minute for your answer: once, session, always, no or never. " +
			"Run it in a terminal of its own. It ends with the session, or with its input. If there is no session yet, it waits for one.",
		Example: "  realmctl approve",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, _, err := a.AwaitSession()
			if err != nil {
				return err
			}
			defer c.Close()
			stream, err := c.Stream(cmd.Context(), client.Request{Tool: "approve", User: true})
			if err != nil {
				return err
			}
			defer stream.Close()
			if len(stream.Files) == 0 {
				return stream.Wait(nil)
			}
			base.Warn("waiting for refused connections; Ctrl-C ends this", "")
			p := approver{App: a, client: c, lists: readQuestions(stream.Files[0]), lines: base.ReadLines(os.Stdin)}
			return p.run(cmd.Context())
		},
	}
}

// approver asks one question at a time.
type approver struct {
	*base.App
	client *client.Client
	lists  <-chan []tool.Question
	lines  <-chan string
	// waiting is the latest list, and asked the id of the last question shown. Ids only grow.
	waiting []tool.Question
	asked   int
}

func (p *approver) run(ctx context.Context) error {
	// A line typed while no question shows would answer the next one unseen, so on a terminal
	// such lines are dropped. Lines from a script are kept for the questions to come.
	var strays <-chan string
	if term.IsTerminal(int(os.Stdin.Fd())) {
		strays = p.lines
	}
	for open := true; open; {
		if i := slices.IndexFunc(p.waiting, func(q tool.Question) bool { return q.ID > p.asked }); i >= 0 {
			var err error
			if open, err = p.ask(ctx, p.waiting[i]); err != nil {
				return err
			}
			continue
		}
		select {
		case p.waiting, open = <-p.lists:
		case _, open = <-strays:
		}
	}
	return nil
}

// ask puts q to the user, and reports whether the session and stdin are still open. If q expires meanwhile, it
// stays on the screen until the user answers: the next question would take the answer that was meant for q.
func (p *approver) ask(ctx context.Context, q tool.Question) (open bool, err error) {
	p.asked = q.ID
	if err := p.Report(q, func() { describeQuestion(q) }); err != nil {
		return false, err
	}
	for gone := false; ; {
		select {
		case p.waiting, open = <-p.lists:
			if !open {
				p.prompt("\n")
				return false, nil
			}
			if !gone && !slices.ContainsFunc(p.waiting, func(other tool.Question) bool { return other.ID == q.ID }) {
				if gone = true; time.Now().Before(q.Deadline) {
					p.prompt("\nThat was answered elsewhere. Press Enter to go on. ")
				} else {
					p.prompt("\nThat connection waits no more, but s or a allows the next try. Enter goes on. ")
				}
			}
		case line, open := <-p.lines:
			if !open {
				p.prompt("\n")
				return false, nil
			}
			if answer := readAnswer(line); answer == "" {
				p.prompt("Type o, s, a, n or v: ")
			} else if err := p.answer(ctx, q, answer); err == nil || spec.CodeOf(err) == spec.NotFound && answer == tool.AnswerNo {
				return true, nil
			} else {
				e := spec.Classify(err, spec.Internal)
				if base.Warn(e.Error(), e.Hint); e.Code == spec.NotFound {
					return true, nil
				}
				p.prompt(approvePrompt)
			}
		}
	}
}

func (p *approver) answer(ctx context.Context, q tool.Question, answer string) error {
	entry := spec.EgressEntry{Host: q.Host, Port: q.Port, Private: q.Private}
	if answer != tool.AnswerOnce && answer != tool.AnswerNo {
		// This also answers other commands that wait for the same.
		p.waiting = slices.DeleteFunc(p.waiting, func(o tool.Question) bool { return o.Host == q.Host && o.Port == q.Port && o.Private == q.Private })
	}
	if answer == answerSession || answer == answerAlways {
		return allow(ctx, p.App, []spec.EgressEntry{entry}, answer == answerAlways)
	}
	params := tool.AnswerParams{ID: q.ID, Answer: answer}
	if err := p.client.Call(ctx, client.Request{Tool: "approve_answer", Params: params, User: true}, nil); err != nil {
		return err
	}
	return p.Report(params, func() {
		base.Say(map[string]string{
			tool.AnswerOnce: "allowed %s once", tool.AnswerNo: "refused %s", tool.AnswerNever: "refused %s, and will not ask again in this session",
		}[answer], entry.Endpoint())
	})
}

func (p *approver) prompt(text string) {
	if !p.JSON {
		fmt.Print(text)
	}
}

func describeQuestion(q tool.Question) {
	base.Say("")
	if to := (spec.Endpoint{Host: q.Host, Port: q.Port}); q.Private {
		base.Say("%s leads to a private address, such as one of your network or of this machine", to)
	} else {
		base.Say("%s is not allowed", to)
	}
	label := "asked by"
	for _, command := range q.Command {
		if cut := fmt.Sprintf("%.200s", command); cut != command {
			command = cut + " …"
		}
		base.Say("  %8s: %s", label, command)
		label = "under"
	}
	if len(q.Command) == 0 {
		base.Say("  asked by a command that cannot be found")
	}
	fmt.Print(approvePrompt)
}

// readAnswer takes a word or its letter. An empty line refuses.
func readAnswer(line string) string {
	word := strings.ToLower(strings.TrimSpace(line))
	for answer, short := range map[string]string{tool.AnswerOnce: "o", answerSession: "s", answerAlways: "a", tool.AnswerNo: "n", tool.AnswerNever: "v"} {
		if word == answer || word == short || word == "" && answer == tool.AnswerNo {
			return answer
		}
	}
	return ""
}

func readQuestions(r io.Reader) <-chan []tool.Question {
	lists := make(chan []tool.Question)
	go func() {
		defer close(lists)
		for decoder := json.NewDecoder(r); ; {
			var list []tool.Question
			if decoder.Decode(&list) != nil {
				return
			}
			lists <- list
		}
	}()
	return lists
}
