package tool

// Limits of the search tool.
const (
	DefaultSearchResults = 200
	MaxSearchResults     = 2000
	// MaxSearchFileBytes is the size above which a file's content is not searched.
	MaxSearchFileBytes = 16 << 20
	// MaxMatchBytes of a matching line are kept, around the match.
	MaxMatchBytes = 400
	// MaxPatternBytes bounds each of the glob and the pattern.
	MaxPatternBytes = 4096
	// MaxGlobAlternatives bounds what a glob's braces multiply out to.
	MaxGlobAlternatives = 1024
	// MaxSearchMs is when a search returns what it has found so far.
	MaxSearchMs = 20000
)

// SearchParams are the parameters of search, which takes Glob, Pattern or both.
type SearchParams struct {
	// Path is the folder or file to search. Empty is the workspace.
	Path string `json:"path,omitempty"`
	// Glob chooses files by their path below Path, or, if it has no slash, by
	// their name at any depth.
	Glob string `json:"glob,omitempty"`
	// Pattern is an RE2 expression, matched against each line.
	Pattern string `json:"pattern,omitempty"`
	// Literal takes Pattern as plain text.
	Literal    bool `json:"literal,omitempty"`
	IgnoreCase bool `json:"ignoreCase,omitempty"`
	// All also enters .git and installed dependencies.
	All        bool `json:"all,omitempty"`
	MaxResults int  `json:"maxResults,omitempty"`
}

// Match is a name, or with a pattern one line of a file.
type Match struct {
	// Path is relative to the workspace.
	Path string `json:"path"`
	Line int    `json:"line,omitempty"`
	Text string `json:"text,omitempty"`
}

// SearchResult is the value of search.
type SearchResult struct {
	Status  Presence `json:"status"`
	Matches []Match  `json:"matches"`
	// Skipped counts files and folders whose content was not searched:
	// credentials, and those that are binary, too large or unreadable.
	Skipped int `json:"skipped"`
	// Truncated says that a limit ended the search.
	Truncated bool `json:"truncated"`
}
