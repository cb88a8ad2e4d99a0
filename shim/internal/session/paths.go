package session

import (
	"realm/hostfs"
	"realm/spec"
)

// Judge returns what applies the path rules to file tools. It is valid within a Hold.
func (s *Session) Judge() hostfs.Judge { return hostfs.RuleJudge{Rules: spec.NewRules(s.Policy())} }
