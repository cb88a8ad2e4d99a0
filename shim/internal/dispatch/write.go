package dispatch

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
	"realm/shim/tool"
	"realm/spec"
)

func digestOf(data []byte) hostfs.Digest {
	sum := sha256.Sum256(data)
	return hostfs.Digest{SHA256: hex.EncodeToString(sum[:]), Bytes: int64(len(data))}
}

func checkTarget(c *Call, path, ifMatch string) error {
	if err := checkPath(c, path, true); err != nil {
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
func checkWrite(c *Call, p *tool.WriteParams) error {
	switch err := checkTarget(c, p.Path, p.IfMatchSHA256); {
	case err != nil:
		return err
	case c.Stream != nil && (p.Content != nil || p.Encoding != ""):
		return spec.Errorf(spec.SchemaInvalid, "a streamed write takes its content through its descriptor")
	case c.Stream != nil:
		return nil
	case p.Content == nil:
		return spec.Errorf(spec.SchemaInvalid, "content is required").WithHint("pass an empty string for an empty file")
	}
	data, err := p.Encoding.Decode(*p.Content)
	if err == nil {
		*p.Content = string(data)
		noteDigest(c, digestOf(data))
	}
	return err
}

func (d *Dispatcher) mayReplace(_ context.Context, place *hostfs.Place) error {
	if err := d.session.Judge().MayWrite(place.Object()); err != nil {
		return err
	}
	return place.Writable()
}

// currentJudge has the session catch up with the workspace at each question,
// since a streamed write asks its last long after it began.
type currentJudge func() hostfs.Judge

func (j currentJudge) MayRead(o hostfs.Object) error  { return j().MayRead(o) }
func (j currentJudge) MayWrite(o hostfs.Object) error { return j().MayWrite(o) }

// replace fills in result if the file was replaced, which an error does not rule out.
func (d *Dispatcher) replace(ctx context.Context, c *Call, place *hostfs.Place, content io.Reader, ifMatch string, result *tool.WriteResult) error {
	digest, err := place.Write(ctx, content, hostfs.WriteOptions{Judge: currentJudge(d.session.Judge), IfMatch: ifMatch, Alone: d.session.Alone})
	if digest.SHA256 != "" {
		result.SHA256, result.Bytes, result.Created = digest.SHA256, digest.Bytes, place.Stat == nil
		noteDigest(c, digest)
	}
	return err
}

func written(c *Call, result *tool.WriteResult, err error) (any, error) {
	if result.SHA256 == "" {
		return nil, err
	}
	result.Warning, result.Notices = c.Warning, c.Notices
	return result, err
}

func (d *Dispatcher) write(ctx context.Context, c *Call, p *tool.WriteParams) (any, error) {
	result := &tool.WriteResult{}
	match := func(ctx context.Context, place *hostfs.Place) error { return place.Match(ctx, p.IfMatchSHA256) }
	err := d.changing(ctx, c, p.Path, d.mayReplace, match, func(ctx context.Context, place *hostfs.Place) error {
		if c.Stream == nil {
			return d.replace(ctx, c, place, strings.NewReader(*p.Content), p.IfMatchSHA256, result)
		}
		content, err := openContent(ctx, c.Stream, false)
		if err != nil {
			return err
		}
		return d.replace(ctx, c, place, content, p.IfMatchSHA256, result)
	})
	return written(c, result, err)
}

// checkEdit leaves each Old and New as the file's own bytes.
func checkEdit(c *Call, p *tool.EditParams) error {
	if err := checkTarget(c, p.Path, p.IfMatchSHA256); err != nil {
		return err
	}
	if len(p.Edits) == 0 || len(p.Edits) > tool.MaxEdits {
		return spec.Errorf(spec.SchemaInvalid, "edits must hold from 1 to %d replacements", tool.MaxEdits)
	}
	// A forgotten "new" must not pass for an empty one, which deletes.
	var given struct{ Edits []struct{ New *string } }
	if err := json.Unmarshal(c.Params, &given); err != nil {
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
	c.Detail["edits"] = len(p.Edits)
	return nil
}

func (d *Dispatcher) edit(ctx context.Context, c *Call, p *tool.EditParams) (any, error) {
	result := &tool.WriteResult{}
	var edited []byte
	var before hostfs.Reading
	prepare := func(ctx context.Context, place *hostfs.Place) (err error) {
		if err := place.Require(unix.S_IFREG); err != nil {
			return err
		}
		if place.Stat.Size > tool.MaxEditBytes {
			return spec.Errorf(spec.LimitExceeded, "%q is over edit's limit of %d MiB", place.Path, tool.MaxEditBytes>>20).WithHint("change it with a command")
		}
		var content bytes.Buffer
		if before, err = place.Read(ctx, &content, hostfs.Range{}); err != nil {
			return err
		}
		if p.IfMatchSHA256 != "" && !strings.EqualFold(p.IfMatchSHA256, before.SHA256) {
			return spec.Errorf(spec.LockConflict, "%q has changed since it was read", place.Path)
		}
		edits := make([]hostfs.Replacement, len(p.Edits))
		for i, e := range p.Edits {
			edits[i] = hostfs.Replacement{Old: []byte(e.Old), New: []byte(e.New), All: e.All}
		}
		if edited, result.Replacements, err = hostfs.Replace(ctx, content.Bytes(), edits, tool.MaxEditBytes); err == nil {
			noteDigest(c, digestOf(edited))
		}
		return err
	}
	err := d.changing(ctx, c, p.Path, d.mayReplace, prepare, func(ctx context.Context, place *hostfs.Place) error {
		// Whatever the caller asked, a change made since the reading is not overwritten.
		return d.replace(ctx, c, place, bytes.NewReader(edited), before.SHA256, result)
	})
	return written(c, result, err)
}
