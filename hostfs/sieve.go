package hostfs

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// maxSieveWords keeps the sieve cheaper than the pattern.
const maxSieveWords = 32

// sieve is lower-case words, one of which is in every match of a pattern. Go's
// regexp is slow where a pattern has no plain prefix, and most files hold none
// of the words. An empty sieve passes everything.
type sieve [][]byte

func newSieve(pattern *regexp.Regexp) sieve {
	if pattern == nil {
		return nil
	}
	// It has been compiled, and so it parses.
	tree, _ := syntax.Parse(pattern.String(), syntax.Perl)
	return sieveOf(tree)
}

func sieveOf(re *syntax.Regexp) (words sieve) {
	switch re.Op {
	case syntax.OpLiteral:
		if !slices.ContainsFunc(re.Rune, func(r rune) bool { return r >= utf8.RuneSelf }) {
			return sieve{bytes.ToLower([]byte(string(re.Rune)))}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return sieveOf(re.Sub[0])
	case syntax.OpConcat:
		for _, part := range re.Sub {
			if other := sieveOf(part); other.shortest() > words.shortest() {
				words = other
			}
		}
	case syntax.OpAlternate:
		for _, choice := range re.Sub {
			more := sieveOf(choice)
			if words = append(words, more...); more == nil || len(words) > maxSieveWords {
				return nil
			}
		}
	}
	return words
}

func (s sieve) shortest() int {
	if s == nil {
		return 0
	}
	return len(slices.MinFunc(s, func(a, b []byte) int { return len(a) - len(b) }))
}

func (s sieve) passes(content []byte) bool {
	// The long s is the one letter that folds to ASCII but does not lower to it.
	if s == nil || bytes.ContainsRune(content, 'ſ') {
		return true
	}
	lower := bytes.ToLower(content)
	return slices.ContainsFunc(s, func(word []byte) bool { return bytes.Contains(lower, word) })
}
