package host

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const (
	serverName = "realm"
	serversKey = "mcpServers"
)

// object is a JSON object with its comments and layout, which edits keep.
type object struct {
	*hujson.Object
	depth int
}

func (o object) index(key string) int {
	return slices.IndexFunc(o.Members, func(m hujson.ObjectMember) bool { return m.Name.Value.(hujson.Literal).String() == key })
}

// child returns the object under key, which is nil inside if there is no such key.
func (o object) child(key string) (object, error) {
	if o.Object == nil || o.index(key) < 0 {
		return object{}, nil
	}
	child, ok := o.Members[o.index(key)].Value.Value.(*hujson.Object)
	if !ok {
		return object{}, fmt.Errorf("%s is not an object", key)
	}
	return object{child, o.depth + 1}, nil
}

func (o object) set(key string, value hujson.ValueTrimmed) {
	if i := o.index(key); i >= 0 {
		o.Members[i].Value.Value = value
		return
	}
	closing := "\n" + strings.Repeat("  ", o.depth)
	member := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: hujson.Extra(closing + "  "), Value: hujson.String(key)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: value},
	}
	if len(o.Members) == 0 && len(o.AfterExtra) == 0 {
		o.AfterExtra = hujson.Extra(closing)
	}
	// First, since a comment that ends the last member's line is stored after it.
	o.Members = slices.Insert(o.Members, 0, member)
}

func (o object) add(key string) object {
	child := &hujson.Object{}
	o.set(key, child)
	return object{child, o.depth + 1}
}

func (o object) remove(key string) {
	i := o.index(key)
	// What precedes a member may be a comment on the one before.
	comments := bytes.TrimRight(o.Members[i].Name.BeforeExtra, " \t")
	if o.Members = slices.Delete(o.Members, i, i+1); len(bytes.TrimSpace(comments)) == 0 {
		comments = nil
	}
	if i < len(o.Members) {
		o.Members[i].Name.BeforeExtra = slices.Concat(comments, o.Members[i].Name.BeforeExtra)
		return
	}
	o.AfterExtra = slices.Concat(comments, o.AfterExtra)
	if i == 0 && len(bytes.TrimSpace(o.AfterExtra)) == 0 {
		o.AfterExtra = nil
	} else if i > 0 {
		// The library ends a last member that has anything after it with a comma.
		last := &o.Members[i-1].Value
		o.AfterExtra, last.AfterExtra = slices.Concat(last.AfterExtra, o.AfterExtra), nil
	}
}

// jsonFile is a configuration with an "mcpServers" object. servers and entry
// are nil inside where the file lacks them.
type jsonFile struct {
	whole                hujson.Value
	root, servers, entry object
}

func parseJSON(data []byte) (f jsonFile, err error) {
	if len(bytes.TrimSpace(data)) == 0 {
		data = []byte("{}\n")
	}
	if f.whole, err = hujson.Parse(data); err != nil {
		// The rest of the message can quote a value, which could be a secret.
		position, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return f, fmt.Errorf("not JSON at %s", position)
	}
	if f.root.Object, _ = f.whole.Value.(*hujson.Object); f.root.Object == nil {
		return f, errors.New("the top level is not an object")
	}
	if f.servers, err = f.root.child(serversKey); err != nil {
		return f, err
	}
	if f.entry, err = f.servers.child(serverName); err != nil || f.entry.Object == nil {
		return f, err
	}
	var command hujson.Literal
	if i := f.entry.index("command"); i >= 0 {
		command, _ = f.entry.Members[i].Value.Value.(hujson.Literal)
	}
	return f, checkOurs(command.String())
}

// installJSON sets only command and args, so what the user added to the entry stays.
func installJSON(old []byte, p Paths) ([]byte, error) {
	f, err := parseJSON(old)
	if err != nil {
		return nil, err
	}
	if f.servers.Object == nil {
		f.servers = f.root.add(serversKey)
	}
	if f.entry.Object == nil {
		f.entry = f.servers.add(serverName)
	}
	command := append(mcpCommand(p), addedArgs(f.args())...)
	args := &hujson.Array{}
	for i, arg := range command[1:] {
		args.Elements = append(args.Elements, hujson.Value{BeforeExtra: hujson.Extra(" ")[:min(i, 1)], Value: hujson.String(arg)})
	}
	if !slices.Equal(f.args(), command[1:]) {
		f.entry.set("args", args)
	}
	f.entry.set("command", hujson.String(command[0]))
	return f.whole.Pack(), nil
}

// args reads the entry's arguments, however the host has laid them out since.
func (f jsonFile) args() (args []string) {
	if i := f.entry.index("args"); i >= 0 {
		_ = json.Unmarshal(f.entry.Members[i].Value.Pack(), &args)
	}
	return args
}

func uninstallJSON(old []byte) ([]byte, error) {
	f, err := parseJSON(old)
	if err != nil || f.entry.Object == nil {
		return old, err
	}
	if f.servers.remove(serverName); len(f.servers.Members) == 0 && f.servers.AfterExtra == nil {
		f.root.remove(serversKey)
	}
	return f.whole.Pack(), nil
}
