package hostfs

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"realm/spec"
)

// canary is the content of every file outside a test's workspace.
const canary = "the canary"

var defaultJudge = RuleJudge{Rules: spec.NewRules(&spec.Policy{})}

// fixture is a workspace "ws" beside "ws-other", which holds a canary named "f".
type fixture struct {
	*Workspace
	t       testing.TB
	outside string
}

func newFixture(t testing.TB, tree ...string) *fixture {
	t.Helper()
	base := spec.Resolve(t.TempDir())
	f := &fixture{t: t, outside: filepath.Join(base, "ws-other")}
	f.must(os.Mkdir(f.outside, 0o755))
	f.must(os.WriteFile(filepath.Join(f.outside, "f"), []byte(canary), 0o644))
	f.must(os.Mkdir(filepath.Join(base, "ws"), 0o755))
	var err error
	f.Workspace, err = Bind(filepath.Join(base, "ws"))
	f.must(err)
	t.Cleanup(func() { f.Close() })
	f.plant(tree...)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// expand spells out $WS and $OUT.
func (f *fixture) expand(s string) string {
	return strings.NewReplacer("$WS", f.root, "$OUT", f.outside).Replace(s)
}

// plant makes "folder/", "link -> target" and "file=content".
func (f *fixture) plant(tree ...string) {
	f.t.Helper()
	for _, item := range tree {
		name, target, isLink := strings.Cut(f.expand(item), " -> ")
		name, content, isFile := strings.Cut(name, "=")
		f.must(os.MkdirAll(filepath.Dir(f.root+"/"+name), 0o755))
		if isLink {
			f.must(os.Symlink(target, f.root+"/"+name))
		} else if isFile {
			f.must(os.WriteFile(f.root+"/"+name, []byte(content), 0o644))
		}
	}
}

// treeOf describes a folder in plant's notation, on one line.
func treeOf(root string) string {
	var items []string
	_ = filepath.WalkDir(root, func(path string, e fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, root+"/")
		switch {
		case path == root || err != nil:
		case e.IsDir():
			items = append(items, name+"/")
		case e.Type().IsRegular():
			content, _ := os.ReadFile(path)
			items = append(items, name+"="+string(content))
		default:
			target, _ := os.Readlink(path)
			items = append(items, name+" -> "+target)
		}
		return nil
	})
	return strings.Join(items, ", ")
}

func (f *fixture) wantTree(want string) {
	f.t.Helper()
	if got := treeOf(f.root); got != f.expand(want) {
		f.t.Errorf("the workspace holds %q, want %q", got, want)
	}
	f.wantCanary()
}

func (f *fixture) wantCanary() {
	f.t.Helper()
	if got := treeOf(f.outside); got != "f="+canary {
		f.t.Fatalf("outside the workspace is %q", got)
	}
}

func (f *fixture) wantCode(err error, want spec.Code) {
	f.t.Helper()
	if spec.CodeOf(err) != want {
		f.t.Errorf("got %v, want code %q", err, want)
	}
}

func (f *fixture) read(unsafePath string) (string, error) {
	p, err := f.Find(f.expand(unsafePath))
	if err != nil {
		return "", err
	}
	defer p.Close()
	if err := defaultJudge.MayRead(p.Object()); err != nil {
		return "", err
	}
	var content strings.Builder
	_, err = p.Read(context.Background(), &content, Range{})
	return content.String(), err
}

func (f *fixture) write(unsafePath, content string, o WriteOptions) error {
	p, err := f.FindName(f.expand(unsafePath))
	if err != nil {
		return err
	}
	defer p.Close()
	_, err = p.Write(context.Background(), strings.NewReader(content), o)
	return err
}

func (f *fixture) remove(unsafePath string, recursive bool) (int, error) {
	p, err := f.FindName(f.expand(unsafePath))
	if err != nil {
		return 0, err
	}
	defer p.Close()
	if err := p.Removable(context.Background(), defaultJudge, recursive); err != nil {
		return 0, err
	}
	return p.Remove(context.Background(), defaultJudge, recursive)
}

func (f *fixture) at(rel string) *Place {
	f.t.Helper()
	p, err := f.At(rel)
	f.must(err)
	f.t.Cleanup(p.Close)
	return p
}

// rounds gives the full count under REALM_LONG=1.
func rounds(short, long int) int {
	if os.Getenv("REALM_LONG") == "1" {
		return long
	}
	return short
}
