package integration

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// anchorsOf spells a page's headings as a forge does in a link.
func anchorsOf(page []byte) (anchors []string) {
	dropped := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(page), -1) {
		anchors = append(anchors, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestManualLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(rig.Repo + "/docs/*.md")
	for _, page := range append(pages, rig.Repo+"/README.md") {
		text, err := os.ReadFile(page)
		rig.Must(t, err)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(string(text), -1) {
			path := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			_, err := os.Stat(path)
			if target, _ := os.ReadFile(path); err != nil || link[2] != "" && !slices.Contains(anchorsOf(target), link[2]) {
				t.Errorf("%s: [%s leads nowhere", filepath.Base(page), link[0])
			}
		}
	}
}
