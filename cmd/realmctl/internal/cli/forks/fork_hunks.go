package forks

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/cli/history"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

const hunkHelp = `y  accept this hunk
n  leave it in the fork
a  accept it, and the rest of this file
d  leave it, and the rest of this file
s  split it into smaller hunks, if it can be
q  leave all the rest, and accept what has been chosen`

// chooseHunks asks about each hunk, and returns the IDs of the chosen ones.
func chooseHunks(ctx context.Context, c *client.Client, accept tool.ForkAcceptParams) (ids []string, err error) {
	stream, err := c.Stream(ctx, base.UserRequest("fork_diff", tool.ForkDiffParams{Name: accept.Name, Paths: accept.Paths, Pending: !accept.Again, Hunks: true}))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if err := stream.Wait(nil); err != nil {
		return nil, err
	}
	var hunks []tool.ForkHunk
	for _, file := range stream.Files {
		if err := json.NewDecoder(file).Decode(&hunks); err != nil {
			return nil, spec.Errorf(spec.IOFailed, "cannot read the hunks: %w", err)
		}
	}
	answers := base.ReadLines(os.Stdin)
	for len(hunks) > 0 {
		h, taken := hunks[0], 1
		answer, err := askHunk(h, len(hunks), answers)
		if err != nil {
			return nil, err
		}
		for (answer == "a" || answer == "d") && taken < len(hunks) && hunks[taken].Path == h.Path {
			taken++
		}
		switch answer {
		case "q":
			return ids, nil
		case "y", "a":
			for _, chosen := range hunks[:taken] {
				ids = append(ids, chosen.IDs...)
			}
		}
		if hunks = hunks[taken:]; answer == "s" {
			hunks = slices.Concat(h.Parts, hunks)
		}
	}
	return ids, nil
}

func askHunk(h tool.ForkHunk, left int, answers <-chan string) (string, error) {
	base.Say("")
	base.Say("%s", h.Path)
	if err := history.PrintPatch(os.Stdout, strings.NewReader(h.Text), true, history.IsColored("auto")); err != nil {
		return "", spec.Errorf(spec.IOFailed, "cannot print the hunk: %w", err)
	}
	choices := []string{"y", "n", "a", "d", "q"}
	if len(h.Parts) > 0 {
		choices = append(choices, "s")
	}
	for {
		fmt.Printf("(%d left) Accept this hunk [%s,?]? ", left, strings.Join(choices, ","))
		line, open := <-answers
		if !open {
			base.Say("")
			return "", spec.Errorf(spec.Cancelled, "the answers ended before the hunks did, so nothing was accepted").WithHint("answer q to accept what you have chosen so far")
		}
		answer := strings.ToLower(strings.TrimSpace(line))
		if answer == "yes" || answer == "no" {
			answer = answer[:1]
		}
		if slices.Contains(choices, answer) {
			return answer, nil
		}
		fmt.Println(hunkHelp)
	}
}
