package tools

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"regexp/syntax"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"realm/hostfs"
	"realm/shim/tool"
	"realm/spec"
)

func checkSearch(r *request, p *tool.SearchParams) error {
	switch err := checkPath(r, p.Path, false); {
	case err != nil:
		return err
	case p.Glob == "" && p.Pattern == "":
		return spec.Errorf(spec.SchemaInvalid, "search takes a glob, a pattern or both")
	case max(len(p.Glob), len(p.Pattern)) > tool.MaxPatternBytes:
		return spec.Errorf(spec.LimitExceeded, "the glob or the pattern is over the limit of %d bytes", tool.MaxPatternBytes)
	case p.MaxResults < 0 || p.MaxResults > tool.MaxSearchResults:
		return spec.Errorf(spec.SchemaInvalid, "maxResults must be from 1 to %d", tool.MaxSearchResults)
	case !doublestar.ValidatePattern(p.Glob):
		return spec.Errorf(spec.SchemaInvalid, "the glob has a bracket or brace that is not closed, or ends in a backslash")
	case alternatives(p.Glob) > tool.MaxGlobAlternatives:
		return spec.Errorf(spec.LimitExceeded, "the glob's braces make more than %d alternatives", tool.MaxGlobAlternatives)
	case p.Glob != "":
		r.Detail["glob"] = p.Glob
	}
	// A pattern may be a secret that the caller looks for, so the audit log gets only its
	// length.
	if p.Pattern != "" {
		r.Detail["patternBytes"] = len(p.Pattern)
	}
	return nil
}

// alternatives is an upper bound on how many plain globs one stands for. They
// are tried one by one, with no way to interrupt a single name's match.
func alternatives(glob string) int {
	total, open := 1, []int{}
	for i := 0; i < len(glob) && total <= tool.MaxGlobAlternatives; i++ {
		switch last := len(open) - 1; {
		case glob[i] == '\\':
			i++
		case glob[i] == '{':
			open = append(open, 1)
		case glob[i] == ',' && last >= 0:
			total, open[last] = total/open[last]*(open[last]+1), open[last]+1
		case glob[i] == '}' && last >= 0:
			open = open[:last]
		}
	}
	return total
}

func compilePattern(p *tool.SearchParams) (*regexp.Regexp, error) {
	expression := p.Pattern
	if expression == "" {
		return nil, nil
	}
	if p.Literal {
		expression = regexp.QuoteMeta(expression)
	}
	if p.IgnoreCase {
		expression = "(?i)" + expression
	}
	pattern, err := regexp.Compile(expression)
	// The error's own text would quote the pattern into the audit log.
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, spec.Errorf(spec.SchemaInvalid, "the pattern is not an RE2 expression: %s", bad.Code).
			WithHint("escape its special characters, or ask for a literal search")
	}
	return pattern, err
}

func search(_ context.Context, r *request, p *tool.SearchParams) (action, error) {
	pattern, err := compilePattern(p)
	if err != nil {
		return action{}, err
	}
	glob, err := r.RootGlob(p.Glob)
	if err != nil {
		return action{}, err
	}
	query := hostfs.Query{
		Glob: glob, Pattern: pattern,
		MaxMatches: cmp.Or(p.MaxResults, tool.DefaultSearchResults), MaxBytes: maxListedBytes,
		MaxFileBytes: tool.MaxSearchFileBytes, MaxLineBytes: tool.MaxMatchBytes,
	}
	if !p.All {
		query.Omit = []string{".git", "node_modules", "site-packages"}
	}
	return viewing(r, p.Path, func(ctx context.Context, a *admitted, place *hostfs.Place) (any, error) {
		result := &tool.SearchResult{Status: tool.Absent, Matches: []tool.Match{}}
		if place == nil {
			return result, nil
		}
		ctx, cancel := context.WithTimeout(ctx, tool.MaxSearchMs*time.Millisecond)
		defer cancel()
		found, err := place.Search(ctx, a.Session.Judge(), query)
		if a.Detail["matches"] = len(found.Matches); err != nil {
			return nil, err
		}
		for _, m := range found.Matches {
			result.Matches = append(result.Matches, tool.Match(m))
		}
		result.Status, result.Skipped, result.Truncated = tool.Found, found.Skipped, found.Truncated
		return result, nil
	})
}
