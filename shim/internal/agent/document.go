package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

// maxDocumentBytes is for Claude Code's state file, which grows with use.
const maxDocumentBytes = 64 << 20

// document is a settings file, or an object within one.
type document = map[string]any

// parse goes by the name's ending. Its error quotes nothing, since the file may hold a key.
func parse(name string, data []byte) (doc document, err error) {
	switch data = bytes.TrimPrefix(data, []byte("\ufeff")); {
	case len(bytes.TrimSpace(data)) == 0:
	case strings.HasSuffix(name, ".toml"):
		if toml.Unmarshal(data, &doc) != nil {
			return nil, errors.New("it is not TOML")
		}
	default:
		// hujson refuses a // comment that no line break ends, so one is added.
		plain, err := hujson.Standardize(append(data, '\n'))
		decoder := json.NewDecoder(bytes.NewReader(plain))
		if decoder.UseNumber(); err != nil || decoder.Decode(&doc) != nil {
			return nil, errors.New("it is not a JSON object")
		}
	}
	if doc == nil {
		doc = document{}
	}
	return doc, nil
}

func format(name string, doc document) ([]byte, error) {
	if strings.HasSuffix(name, ".toml") {
		return toml.Marshal(doc)
	}
	return json.MarshalIndent(doc, "", "  ")
}

// part is the way to a value in a document.
type part []string

func partOf(text string) part { return strings.Split(text, "/") }

// with returns p with one key spelt anew. The new one may hold slashes.
func (p part) with(old, key string) part {
	p = slices.Clone(p)
	if i := slices.Index(p, old); i >= 0 {
		p[i] = key
	}
	return p
}

// get returns nil if there is nothing.
func (p part) get(doc document) (value any) {
	value = doc
	for _, key := range p {
		object, _ := value.(document)
		value = object[key]
	}
	return value
}

func (p part) text(doc document) string {
	text, _ := p.get(doc).(string)
	return text
}

func (p part) set(doc document, value any) {
	for _, key := range p[:len(p)-1] {
		if _, isObject := doc[key].(document); !isObject {
			doc[key] = document{}
		}
		doc = doc[key].(document)
	}
	doc[p[len(p)-1]] = value
}

func (p part) remove(doc document) {
	object, _ := p[:len(p)-1].get(doc).(document)
	delete(object, p[len(p)-1])
}

// merge puts more into doc. Where both have a value, doc's stays unless above is set.
func merge(doc, more document, above bool) {
	for key, value := range more {
		object, isObject := doc[key].(document)
		list, isList := doc[key].([]any)
		moreObject, bothObjects := value.(document)
		moreList, bothLists := value.([]any)
		switch {
		case isObject && bothObjects:
			merge(object, moreObject, above)
		case isList && bothLists && above:
			for _, item := range moreList {
				if !slices.ContainsFunc(list, func(had any) bool { return reflect.DeepEqual(had, item) }) {
					list = append(list, item)
				}
			}
			doc[key] = list
		case above || doc[key] == nil:
			doc[key] = value
		}
	}
}

// instance copies a value of a description, for one workspace.
func instance(value any, workspace string) any {
	switch v := value.(type) {
	case document:
		object := document{}
		for key, member := range v {
			object[strings.ReplaceAll(key, workspaceKey, workspace)] = instance(member, workspace)
		}
		return object
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = instance(item, workspace)
		}
		return list
	case float64:
		// JSON decodes every number as a float. Written to TOML as 5.0, it would not pass for
		// the integer that the agent expects.
		if v == float64(int64(v)) {
			return int64(v)
		}
	}
	return value
}
