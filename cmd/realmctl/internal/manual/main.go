// Command manual writes realmctl's man pages and shell completions into a
// share folder. It is a program of its own, so that realmctl does not link a
// Markdown renderer, and a package for another machine can be built here.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"realm/cmd/realmctl/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manual SHARE-FOLDER")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func write(share string) error {
	var errs []error
	in := func(dir string) string {
		dir = filepath.Join(share, dir)
		errs = append(errs, os.MkdirAll(dir, 0o755))
		return dir
	}
	man, bash, zsh, fish := in("man/man1"), in("bash-completion/completions"), in("zsh/site-functions"), in("fish/vendor_completions.d")
	root := cli.Root()
	forMarkdown(root)
	return errors.Join(append(errs,
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Realm", Manual: "Realm manual"}, man),
		root.GenBashCompletionFileV2(bash+"/realmctl", true),
		root.GenZshCompletionFile(zsh+"/_realmctl"),
		root.GenFishCompletionFile(fish+"/realmctl.fish", true),
	)...)
}

// forMarkdown protects help text from the renderer, which would drop <this>
// and italicise *that*.
func forMarkdown(c *cobra.Command) {
	c.DisableAutoGenTag = true
	c.Long = strings.NewReplacer("<", `\<`, "*", `\*`).Replace(c.Long)
	for _, child := range c.Commands() {
		forMarkdown(child)
	}
}
