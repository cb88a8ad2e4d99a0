// Realm-image does the work of `realmctl image pull`. It is a program of its own
// because merely linking the registry's libraries would slow the start of every
// realmctl. Package realmimage runs it.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"realm/cmd/realmctl/internal/pull"
	"realm/cmd/realmctl/internal/realmimage"
	"realm/internal/imagestore"
	"realm/spec"
)

// verbs take the arguments after their name, and return the value of the reply.
var verbs = map[string]func(ctx context.Context, args []string) (any, error){
	"pull": pullImage,
}

func main() {
	if len(os.Args) < 2 || verbs[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "realm-image is run by realmctl: see `realmctl image --help`")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	value, err := verbs[os.Args[1]](ctx, os.Args[2:])
	if stop(); err != nil {
		_ = json.NewEncoder(os.Stdout).Encode(realmimage.Reply{Error: spec.Classify(err, spec.Internal)})
		os.Exit(1)
	}
	_ = json.NewEncoder(os.Stdout).Encode(realmimage.Reply{Value: value})
}

func pullImage(ctx context.Context, args []string) (any, error) {
	options := pull.Options{Progress: &pull.Progress{Out: os.Stderr, Terminal: term.IsTerminal(2)}}
	flags := flag.NewFlagSet("pull", flag.ExitOnError)
	stateDir := flags.String("state-dir", "", "the state `folder`")
	flags.BoolVar(&options.IfMissing, "if-missing", false, "leave a name that is pinned as it is")
	if _ = flags.Parse(args); flags.NArg() != 1 || *stateDir == "" {
		return nil, spec.Errorf(spec.SchemaInvalid, "pull takes --state-dir and one name")
	}
	options.Name = flags.Arg(0)
	return pull.Pull(ctx, imagestore.In(*stateDir), options)
}
