package tools

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"strings"

	"realm/hostfs/checkpoint"
	"realm/shim/tool"
	"realm/spec"
)

func checkDiff(r *request, p *tool.DiffParams) error {
	if p.Call != "" && (p.Step != 0 || p.From+p.To != "") {
		return spec.Errorf(spec.SchemaInvalid, "call goes with neither a step nor a checkpoint")
	}
	return cmp.Or(checkStep(r, p.Step, p.From+p.To), checkRef(r, "from", p.From), checkRef(r, "to", p.To), checkRef(r, "call", p.Call), checkPaths(r, p.Paths))
}

// wholeFiles keeps the patches of as many files as fit, so that the whole still applies.
type wholeFiles struct {
	strings.Builder
	truncated bool
}

func (w *wholeFiles) Write(patch []byte) (int, error) {
	if w.Len()+len(patch) > tool.MaxPatchBytes {
		w.truncated = true
		return len(patch), nil
	}
	return w.Builder.Write(patch)
}

func diff(ctx context.Context, a *admitted, history *checkpoint.History, p *tool.DiffParams) (any, error) {
	var diff *checkpoint.Diff
	compare := func(patch io.Writer) (err error) {
		diff, err = history.Diff(ctx, checkpoint.DiffRequest{
			From: p.From, To: p.To, Step: p.Step, Call: p.Call, Paths: p.Paths, Judge: a.Session.Judge(), Patch: patch, Progress: a.Progress,
		})
		return err
	}
	patch, truncated, err := deliverPatch(a, p.Stat, compare)
	if err != nil {
		return nil, err
	}
	result := &tool.DiffResult{From: diff.From, To: diff.To, EarlierSteps: diff.Earlier, ChangeCounts: tool.ChangeCounts(diff.Counts), Patch: patch, Truncated: truncated}
	result.Changes, result.LeftOut = listed(diff.Files, &result.Truncated, publicChange), listed(diff.LeftOut, &result.Truncated, publicNote)
	for _, f := range diff.Files {
		result.Insertions, result.Deletions = result.Insertions+f.Insertions, result.Deletions+f.Deletions
	}
	return result, nil
}

// deliverPatch has write make a patch: none, one for the value, or one for the stream.
func deliverPatch(a *admitted, none bool, write func(io.Writer) error) (patch string, truncated bool, err error) {
	var kept wholeFiles
	switch {
	case none:
		err = write(nil)
	case a.Stream == nil:
		err = write(&kept)
	default:
		err = spool(a, write)
	}
	return kept.String(), kept.truncated, err
}

// spool hands over what write wrote as a file with no name. Through a pipe, a
// pager that waits would hold up every call of the session.
func spool(a *admitted, write func(io.Writer) error) error {
	file, err := os.CreateTemp(string(a.Session.Dir), "patch-")
	if err != nil {
		return spec.Errorf(spec.StateUnusable, "cannot write the patch: %w", err)
	}
	buffered := bufio.NewWriter(file)
	if err = os.Remove(file.Name()); err == nil {
		err = cmp.Or(write(buffered), buffered.Flush())
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return err
	}
	return a.Stream.Open(file)
}
