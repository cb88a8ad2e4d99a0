package grants

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// offerDenied lists the hosts that were refused, and offers to allow each. A command
// chose these names, so none is granted without the user's yes.
func offerDenied(ctx context.Context, a *base.App, save bool) error {
	value, err := Egress(ctx, a)
	if err != nil {
		return err
	}
	rows := [][]string{{"REFUSED", "TIMES", "LAST", "TO ALLOW IT"}}
	var offers []spec.EgressEntry
	for _, d := range value.Denied {
		e := spec.EgressEntry{Host: d.Host, Port: d.Port, Private: d.Private}
		offers = append(offers, e)
		rows = append(rows, []string{e.Endpoint().String(), strconv.Itoa(d.Count), d.LastAt.Local().Format(time.TimeOnly), e.AllowLine()})
	}
	err = a.Report(map[string]any{"denied": value.Denied}, func() {
		if len(offers) == 0 {
			base.Say("nothing that was refused lately is waiting to be allowed")
			return
		}
		base.Table(rows)
	})
	if err != nil || a.JSON || !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		return err
	}
	answers := bufio.NewScanner(os.Stdin)
	for _, e := range offers {
		question := "Allow " + e.Endpoint().String()
		if e.Private {
			question += ", which leads to a private address"
		}
		if fmt.Print(question, "? [y/N] "); !answers.Scan() {
			break
		}
		if answer := strings.ToLower(strings.TrimSpace(answers.Text())); answer == "y" || answer == "yes" {
			if err := allow(ctx, a, []spec.EgressEntry{e}, save); err != nil {
				return err
			}
		}
	}
	return nil
}

// deniedLately reads the denials of sessions that have ended, such as run's,
// from the audit log.
func deniedLately(ctx context.Context, target client.Target, granted []spec.EgressEntry) ([]tool.Denied, error) {
	const lately, most = 24 * time.Hour, 100
	denied := []tool.Denied{}
	err := target.ReadAudit(ctx, false, func(line tool.AuditLine) error {
		if line.Tool != "egress" || line.Detail["lift"] == nil || time.Since(line.At) > lately {
			return nil
		}
		e, err := spec.ParseEgressEntry(fmt.Sprint(line.Detail["target"]))
		if e.Private = line.Detail["lift"] == tool.LiftPrivate; err == nil && !spec.GrantsEgress(granted, e) {
			count, _ := line.Detail["count"].(float64)
			d := tool.Denied{Host: e.Host, Port: e.Port, Private: e.Private, Count: int(count), LastAt: line.At}
			if i := slices.IndexFunc(denied, func(old tool.Denied) bool { return old.Host == d.Host && old.Port == d.Port }); i >= 0 {
				d.Count += denied[i].Count
				denied = slices.Delete(denied, i, i+1)
			}
			denied = slices.Insert(denied[:min(len(denied), most-1)], 0, d)
		}
		return nil
	})
	return denied, err
}
