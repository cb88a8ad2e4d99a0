package devcontainer

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	// transport names an image at a path of the host, which may be relative.
	transport = `(?:oci|oci-archive|docker-archive|docker-daemon|containers-storage|dir|sif|ostree|tarball):\S+`
	// hostFlag is one of RUN's.
	hostFlag = `--(?:network=(?:host|ns:|container:)|security=insecure|device)\S*`
	reaches  = `(?i)^(?:ONBUILD\s+)?(?:` +
		`FROM\s+(?:--\S+\s+)*` + transport +
		`|ARG\s.*?(?:=|:-)` + transport +
		`|(?:RUN|COPY|ADD)\s+(?:--\S+\s+)*(?:--(?:\S*[=,])?from=` + transport + `|` + hostFlag + `))`
)

// hostReach returns how a build asks an engine for the host's own files, network
// or devices, or "". A Dockerfile can hide these behind its variables, so this
// spares the user the plain cases, and does not replace their reading it.
func hostReach(b *Build) string {
	all := instructions(b.Text)
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		all = append(all, "ARG "+name+"="+b.Args[name])
	}
	reach, unquote := regexp.MustCompile(reaches), strings.NewReplacer(`"`, "", `'`, "", `\`, "")
	for _, instruction := range all {
		if found := reach.FindString(strings.TrimSpace(unquote.Replace(instruction))); found != "" {
			return found
		}
	}
	return ""
}

// instructions joins continued lines as an engine does. A comment or an empty
// line does not end an instruction, and a comment is never continued. An escape
// directive may choose either character, so the text is read in both ways.
func instructions(dockerfile string) (all []string) {
	for _, escape := range []string{`\`, "`"} {
		var joined strings.Builder
		for line := range strings.Lines(dockerfile) {
			if words := strings.TrimSpace(line); words == "" || words[0] == '#' {
				continue
			}
			line, continued := strings.CutSuffix(strings.TrimRight(line, " \t\r\n"), escape)
			if joined.WriteString(line); !continued {
				all = append(all, joined.String())
				joined.Reset()
			}
		}
		all = append(all, joined.String())
	}
	return all
}
