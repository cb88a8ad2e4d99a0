package host

import (
	"errors"
	"slices"

	"realm/cmd/realmctl/internal/jsonedit"
)

const (
	serverName = "realm"
	serversKey = "mcpServers"
)

// jsonFile is a configuration with an "mcpServers" object. servers and entry
// are nil where the file lacks them.
type jsonFile struct {
	*jsonedit.Document
	servers, entry *jsonedit.Object
}

func parseJSON(data []byte) (f jsonFile, err error) {
	if f.Document, err = jsonedit.Parse(data); err != nil {
		return f, err
	}
	if f.servers, err = f.Child(serversKey); err != nil {
		return f, err
	}
	if f.entry, err = f.servers.Child(serverName); err != nil || f.entry == nil {
		return f, err
	}
	// If the command is not a string it stays empty, and checkOurs refuses it.
	var command string
	_ = f.entry.Get("command", &command)
	return f, checkOurs(command)
}

// childOf returns the object at key, which it adds if need be.
func childOf(o *jsonedit.Object, key string) (*jsonedit.Object, error) {
	if !o.Has(key) {
		if err := o.SetFirst(key, struct{}{}); err != nil {
			return nil, err
		}
	}
	return o.Child(key)
}

// installJSON sets only command and args, so what the user added to the entry stays.
func installJSON(old []byte, p Paths) ([]byte, error) {
	f, err := parseJSON(old)
	if err == nil {
		f.servers, err = childOf(f.Object, serversKey)
	}
	if err == nil {
		f.entry, err = childOf(f.servers, serverName)
	}
	if err != nil {
		return nil, err
	}
	// Arguments that cannot be read are replaced, and equal ones keep their layout.
	var args []string
	_ = f.entry.Get("args", &args)
	command := append(mcpCommand(p), addedArgs(args)...)
	if !slices.Equal(args, command[1:]) {
		err = f.entry.SetFirst("args", command[1:])
	}
	if err = errors.Join(err, f.entry.SetFirst("command", command[0])); err != nil {
		return nil, err
	}
	return f.Bytes(), nil
}

func uninstallJSON(old []byte) ([]byte, error) {
	f, err := parseJSON(old)
	if err != nil || f.entry == nil {
		return old, err
	}
	if f.servers.Delete(serverName); f.servers.IsBlank() {
		f.Delete(serversKey)
	}
	return f.Bytes(), nil
}
