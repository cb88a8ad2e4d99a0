package client

import (
	"context"
	"io"

	"realm/shim/tool"
	"realm/spec"
)

// ReadFile is the read tool with the content streamed to dst, byte for byte.
func (c *Client) ReadFile(ctx context.Context, params tool.ReadParams, dst io.Writer) (result tool.ReadResult, err error) {
	s, err := c.Stream(ctx, Request{Tool: "read", Params: params})
	if err != nil {
		return result, err
	}
	defer s.Close()
	if len(s.Files) > 0 {
		if _, err := io.Copy(dst, s.Files[0]); err != nil {
			return result, spec.Errorf(spec.IOFailed, "cannot deliver the file: %w", err)
		}
	}
	err = s.Wait(&result)
	return result, err
}

// WriteFile is the write tool with the content streamed from src. The path is
// locked until src ends, and the file is unchanged if src fails. If the call
// ends first, one Read of src may still be under way when WriteFile returns.
func (c *Client) WriteFile(ctx context.Context, params tool.WriteParams, src io.Reader) (result tool.WriteResult, err error) {
	s, err := c.Stream(ctx, Request{Tool: "write", Params: params})
	if err != nil {
		return result, err
	}
	defer s.Close()
	unreadable := make(chan error, 1)
	if len(s.Files) > 0 {
		go func() {
			source := &watchedReader{Reader: src}
			// A failure of the pipe means that the call has ended, and says why itself.
			if _, err := io.Copy(s.Files[0], source); err == nil {
				s.Files[0].Close()
				s.Commit()
			} else if source.err != nil {
				unreadable <- source.err
			}
		}()
	}
	select {
	case err := <-unreadable:
		return result, spec.Errorf(spec.IOFailed, "cannot read the content: %w", err).WithHint("the file is unchanged; check the content's source")
	case <-s.done:
		err = s.Wait(&result)
		return result, err
	}
}

// watchedReader lets a copy tell its source's failure from its destination's.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (n int, err error) {
	n, r.err = r.Reader.Read(p)
	if r.err == io.EOF { //nolint:errorlint // io.Copy compares it this way.
		r.err = nil
		return n, io.EOF
	}
	return n, r.err
}
