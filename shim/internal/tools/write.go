package tools

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/shim/internal/dispatch"
	"realm/shim/tool"
	"realm/spec"
)

func digestOf(data []byte) hostfs.Digest {
	sum := sha256.Sum256(data)
	return hostfs.Digest{SHA256: hex.EncodeToString(sum[:]), Bytes: int64(len(data))}
}

func checkTarget(r *request, path, ifMatch string) error {
	if err := checkPath(r, path, true); err != nil {
		return err
	}
	if strings.HasSuffix(path, "/") || strings.HasSuffix(path, "/.") {
		return spec.Errorf(spec.WrongFileType, "%.256q names a folder", path).WithHint("name a file; its folders are made for it")
	}
	if sum, err := hex.DecodeString(ifMatch); ifMatch != "" && (err != nil || len(sum) != sha256.Size) {
		return spec.Errorf(spec.SchemaInvalid, "ifMatchSha256 must be 64 hexadecimal digits").WithHint("pass the sha256 that read gave")
	}
	return nil
}

// checkWrite leaves Content as the file's own bytes.
func checkWrite(r *request, p *tool.WriteParams) error {
	switch err := checkTarget(r, p.Path, p.IfMatchSHA256); {
	case err != nil:
		return err
	case r.Stream != nil && (p.Content != nil || p.Encoding != ""):
		return spec.Errorf(spec.SchemaInvalid, "a streamed write takes its content through its descriptor")
	case r.Stream != nil:
		return nil
	case p.Content == nil:
		return spec.Errorf(spec.SchemaInvalid, "content is required").WithHint("pass an empty string for an empty file")
	}
	data, err := p.Encoding.Decode(*p.Content)
	if err == nil {
		*p.Content = string(data)
		noteDigest(r.Call, digestOf(data))
	}
	return err
}

func mayReplace(r *request, place dispatch.Place) error {
	if err := r.Judge().MayWrite(place.Object()); err != nil {
		return err
	}
	return place.Writable()
}

// currentJudge has the session catch up with the workspace at each question,
// since a streamed write asks its last long after it began.
type currentJudge func() hostfs.Judge

func (j currentJudge) MayRead(o hostfs.Object) error  { return j().MayRead(o) }
func (j currentJudge) MayWrite(o hostfs.Object) error { return j().MayWrite(o) }

// replacement is the action of write and edit, which give a file new content.
type replacement struct {
	// given is the path as the caller spelt it.
	given   string
	locked  dispatch.Place
	ifMatch string
	// content is nil if the call's stream has it.
	content io.Reader
	// edits counts the pieces of text that an edit replaced.
	edits int
}

// run returns a value if the file was replaced, which an error does not rule out.
func (x replacement) run(ctx context.Context, a *admitted) (any, error) {
	result := &tool.WriteResult{Replacements: x.edits}
	err := changePlace(ctx, a, x.given, x.locked, func(place *hostfs.Place) (err error) {
		if x.content == nil {
			if x.content, err = openContent(ctx, a.Stream, false); err != nil {
				return err
			}
		}
		digest, err := place.Write(ctx, x.content, hostfs.WriteOptions{Judge: currentJudge(a.Session.Judge), IfMatch: x.ifMatch, Alone: a.Session.Alone})
		if digest.SHA256 != "" {
			result.SHA256, result.Bytes, result.Created = digest.SHA256, digest.Bytes, place.Stat == nil
			noteDigest(a.Call, digest)
		}
		return err
	})
	if result.SHA256 == "" {
		return nil, err
	}
	result.Warning, result.Notices = a.Warning, a.Notices
	return result, err
}

func write(ctx context.Context, r *request, p *tool.WriteParams) (action, error) {
	locked, err := lockPlace(ctx, r, p.Path, mayReplace)
	if err != nil {
		return action{}, err
	}
	x := replacement{given: p.Path, locked: locked, ifMatch: p.IfMatchSHA256}
	if r.Stream == nil {
		x.content = strings.NewReader(*p.Content)
	}
	return action{Durable: true, Run: x.run}, locked.Match(ctx, p.IfMatchSHA256)
}

// checkEdit leaves each Old and New as the file's own bytes.
func checkEdit(r *request, p *tool.EditParams) error {
	if err := checkTarget(r, p.Path, p.IfMatchSHA256); err != nil {
		return err
	}
	if len(p.Edits) == 0 || len(p.Edits) > tool.MaxEdits {
		return spec.Errorf(spec.SchemaInvalid, "edits must hold from 1 to %d replacements", tool.MaxEdits)
	}
	// A forgotten "new" must not pass for an empty one, which deletes.
	var given struct{ Edits []struct{ New *string } }
	if err := json.Unmarshal(r.Params, &given); err != nil {
		return err
	}
	for i := range p.Edits {
		if given.Edits[i].New == nil {
			return spec.Errorf(spec.SchemaInvalid, "edit %d has no new text", i+1).WithHint("pass an empty string to delete the old text")
		}
		e := &p.Edits[i]
		for _, text := range []*string{&e.Old, &e.New} {
			data, err := p.Encoding.Decode(*text)
			if err != nil {
				return err
			}
			*text = string(data)
		}
		if e.Old == "" {
			return spec.Errorf(spec.SchemaInvalid, "the old text of edit %d is empty", i+1).WithHint("to make a new file, use write")
		}
	}
	r.Detail["edits"] = len(p.Edits)
	return nil
}

func edit(ctx context.Context, r *request, p *tool.EditParams) (action, error) {
	locked, err := lockPlace(ctx, r, p.Path, mayReplace)
	if err != nil {
		return action{}, err
	}
	if err := locked.Require(unix.S_IFREG); err != nil {
		return action{}, err
	}
	if locked.Stat.Size > tool.MaxEditBytes {
		return action{}, spec.Errorf(spec.LimitExceeded, "%q is over edit's limit of %d MiB", locked.Path, tool.MaxEditBytes>>20).WithHint("change it with a command")
	}
	var content bytes.Buffer
	before, err := locked.Read(ctx, &content, hostfs.Range{})
	if err != nil {
		return action{}, err
	}
	if p.IfMatchSHA256 != "" && !strings.EqualFold(p.IfMatchSHA256, before.SHA256) {
		return action{}, spec.Errorf(spec.LockConflict, "%q has changed since it was read", locked.Path)
	}
	edits := make([]hostfs.Replacement, len(p.Edits))
	for i, e := range p.Edits {
		edits[i] = hostfs.Replacement{Old: []byte(e.Old), New: []byte(e.New), All: e.All}
	}
	edited, count, err := hostfs.Replace(ctx, content.Bytes(), edits, tool.MaxEditBytes)
	if err != nil {
		return action{}, err
	}
	noteDigest(r.Call, digestOf(edited))
	// Whatever the caller asked, a change made since the reading is not overwritten.
	x := replacement{given: p.Path, locked: locked, ifMatch: before.SHA256, content: bytes.NewReader(edited), edits: count}
	return action{Durable: true, Run: x.run}, nil
}
