package dispatch

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/shim/tool"
	"realm/spec"
)

func checkRead(c *Call, p *tool.ReadParams) error {
	switch err := checkPath(c, p.Path, true); {
	case err != nil:
		return err
	case p.MaxBytes < 0 || p.StartLine < 0 || p.EndLine < 0:
		return spec.Errorf(spec.SchemaInvalid, "maxBytes, startLine and endLine must not be negative")
	case p.EndLine > 0 && p.EndLine < p.StartLine:
		return spec.Errorf(spec.SchemaInvalid, "endLine must not be before startLine")
	case c.Stream == nil:
		p.MaxBytes = min(cmp.Or(p.MaxBytes, tool.DefaultReadBytes), tool.MaxReadBytes)
	}
	return nil
}

func (d *Dispatcher) read(ctx context.Context, c *Call, p *tool.ReadParams) (any, error) {
	var content bytes.Buffer
	var reading hostfs.Reading
	status, err := d.viewing(ctx, c, p.Path, func(ctx context.Context, place *hostfs.Place) (err error) {
		if err := place.Require(unix.S_IFREG); err != nil {
			return err
		}
		if place.Stat.Size > tool.MaxFileBytes {
			return errFileTooLarge()
		}
		var dst io.Writer = &content
		if c.Stream != nil {
			if dst, err = openContent(ctx, c.Stream, true); err != nil {
				return err
			}
		}
		if reading, err = place.Read(ctx, dst, hostfs.Range{FirstLine: p.StartLine, LastLine: p.EndLine, MaxBytes: p.MaxBytes}); err == nil {
			noteDigest(c, reading.Digest)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	result := &tool.ReadResult{Status: status, SHA256: reading.SHA256, Bytes: reading.Bytes, Lines: reading.Lines, Truncated: reading.Truncated}
	if data := content.Bytes(); status == tool.Found && c.Stream == nil {
		if reading.Truncated {
			data = wholeRunes(data)
		}
		result.Content, result.Encoding = tool.Encode(data)
	}
	return result, nil
}

func noteDigest(c *Call, digest hostfs.Digest) {
	c.Detail["bytes"], c.Detail["sha256"] = digest.Bytes, digest.SHA256
}

// wholeRunes keeps text that was cut within a character from passing for binary.
func wholeRunes(data []byte) []byte {
	for end := len(data) - 1; end >= max(0, len(data)-utf8.UTFMax); end-- {
		if utf8.RuneStart(data[end]) && !utf8.FullRune(data[end:]) && utf8.Valid(data[:end]) {
			return data[:end]
		}
	}
	return data
}

func checkList(c *Call, p *tool.ListParams) error {
	if err := checkPath(c, p.Path, false); err != nil {
		return err
	}
	if p.Depth < 0 || p.Depth > tool.MaxListDepth {
		return spec.Errorf(spec.SchemaInvalid, "depth must be from 1 to %d", tool.MaxListDepth)
	}
	return nil
}

func (d *Dispatcher) list(ctx context.Context, c *Call, p *tool.ListParams) (any, error) {
	result := &tool.ListResult{Entries: []tool.Entry{}}
	var err error
	result.Status, err = d.viewing(ctx, c, p.Path, func(ctx context.Context, place *hostfs.Place) error {
		limits := hostfs.ListLimits{Depth: max(p.Depth, 1), Entries: tool.MaxListEntries, Bytes: maxListedBytes}
		entries, truncated, err := place.List(ctx, d.session.Judge(), limits)
		for _, e := range entries {
			result.Entries = append(result.Entries, tool.Entry{Name: e.Name, Kind: kindOf(e.Type), Target: e.Target})
		}
		result.Truncated, c.Detail["entries"] = truncated, len(entries)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

func kindOf(mode fs.FileMode) tool.Kind {
	switch mode.Type() {
	case 0:
		return tool.KindFile
	case fs.ModeDir:
		return tool.KindDirectory
	case fs.ModeSymlink:
		return tool.KindSymlink
	}
	return tool.KindOther
}
