package tools

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"sync"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/shim/internal/dispatch"
	"realm/shim/tool"
	"realm/spec"
)

func checkRead(r *request, p *tool.ReadParams) error {
	switch err := checkPath(r, p.Path, true); {
	case err != nil:
		return err
	case p.MaxBytes < 0 || p.StartLine < 0 || p.EndLine < 0:
		return spec.Errorf(spec.SchemaInvalid, "maxBytes, startLine and endLine must not be negative")
	case p.EndLine > 0 && p.EndLine < p.StartLine:
		return spec.Errorf(spec.SchemaInvalid, "endLine must not be before startLine")
	case r.Stream == nil:
		p.MaxBytes = min(cmp.Or(p.MaxBytes, tool.DefaultReadBytes), tool.MaxReadBytes)
	}
	return nil
}

// readBuffers hold a file's content until tool.Encode has copied it.
var readBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func read(_ context.Context, r *request, p *tool.ReadParams) (action, error) {
	return viewing(r, p.Path, func(ctx context.Context, a *admitted, place *hostfs.Place) (_ any, err error) {
		if place == nil {
			return &tool.ReadResult{Status: tool.Absent}, nil
		}
		if err := place.Require(unix.S_IFREG); err != nil {
			return nil, err
		}
		if place.Stat.Size > tool.MaxFileBytes {
			return nil, errFileTooLarge()
		}
		content := readBuffers.Get().(*bytes.Buffer)
		defer readBuffers.Put(content)
		content.Reset()
		var dst io.Writer = content
		if a.Stream != nil {
			if dst, err = openContent(ctx, a.Stream, true); err != nil {
				return nil, err
			}
		} else {
			content.Grow(int(min(place.Stat.Size, p.MaxBytes)))
		}
		reading, err := place.Read(ctx, dst, hostfs.Range{FirstLine: p.StartLine, LastLine: p.EndLine, MaxBytes: p.MaxBytes})
		if err != nil {
			return nil, err
		}
		noteDigest(a.Call, reading.Digest)
		result := &tool.ReadResult{Status: tool.Found, SHA256: reading.SHA256, Bytes: reading.Bytes, Lines: reading.Lines, Truncated: reading.Truncated}
		if data := content.Bytes(); a.Stream == nil {
			if reading.Truncated {
				data = wholeRunes(data)
			}
			result.Content, result.Encoding = tool.Encode(data)
		}
		return result, nil
	})
}

func noteDigest(c *dispatch.Call, digest hostfs.Digest) {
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

func checkList(r *request, p *tool.ListParams) error {
	if err := checkPath(r, p.Path, false); err != nil {
		return err
	}
	if p.Depth < 0 || p.Depth > tool.MaxListDepth {
		return spec.Errorf(spec.SchemaInvalid, "depth must be from 1 to %d", tool.MaxListDepth)
	}
	return nil
}

func list(_ context.Context, r *request, p *tool.ListParams) (action, error) {
	return viewing(r, p.Path, func(ctx context.Context, a *admitted, place *hostfs.Place) (any, error) {
		result := &tool.ListResult{Status: tool.Absent, Entries: []tool.Entry{}}
		if place == nil {
			return result, nil
		}
		limits := hostfs.ListLimits{Depth: max(p.Depth, 1), Entries: tool.MaxListEntries, Bytes: maxListedBytes}
		entries, truncated, err := place.List(ctx, a.Session.Judge(), limits)
		if a.Detail["entries"] = len(entries); err != nil {
			return nil, err
		}
		for _, e := range entries {
			result.Entries = append(result.Entries, tool.Entry{Name: e.Name, Kind: kindOf(e.Type), Target: e.Target})
		}
		result.Status, result.Truncated = tool.Found, truncated
		return result, nil
	})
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
