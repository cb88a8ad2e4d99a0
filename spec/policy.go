package spec

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Mode says what happens to host-side writes while the sandbox is not active.
type Mode string

// The modes. Commands need an active sandbox in both.
const (
	Advisory   Mode = "advisory"
	FailClosed Mode = "fail-closed"
)

// Policy is what applies to one workspace. policy.schema.json describes it.
type Policy struct {
	Mode            Mode              `json:"mode"`
	WorkspaceRoots  []string          `json:"workspaceRoots"`
	ShellEnabled    bool              `json:"shellEnabled"`
	CredentialAllow []string          `json:"credentialAllow"`
	CredentialDeny  []string          `json:"credentialDeny"`
	EnvFiles        EnvFiles          `json:"envFiles,omitempty"`
	EnvPass         []string          `json:"envPass,omitempty"`
	ProtectAllow    []string          `json:"protectAllow"`
	Protect         []string          `json:"protect"`
	WriteGate       WriteGate         `json:"writeGate,omitempty"`
	EgressAllow     []EgressEntry     `json:"egressAllow"`
	Secrets         []Secret          `json:"secrets"`
	HostPorts       []int             `json:"hostPorts"`
	Git             []GitGrant        `json:"git"`
	Sign            bool              `json:"sign"`
	Mounts          []Mount           `json:"mounts"`
	Env             map[string]string `json:"env"`
	Agents          map[string]Agent  `json:"agents,omitempty"`
	Rootfs          string            `json:"rootfs,omitempty"`
	Image           string            `json:"image,omitempty"`
	GitDir          string            `json:"gitDir,omitempty"`
	ProjectMounts   []string          `json:"projectMounts,omitempty"`
	Limits          Limits            `json:"limits"`
	Checkpoints     Checkpoints       `json:"checkpoints"`
	ToolQueueMs     int64             `json:"toolQueueMs"`
	StartupBudgetMs int64             `json:"startupBudgetMs"`
	IdleTimeoutMs   int64             `json:"idleTimeoutMs"`
}

// Mount shows a host file or folder inside.
type Mount struct {
	Source string `json:"source"`
	// Target defaults to Source.
	Target   string `json:"target,omitempty"`
	Writable bool   `json:"writable,omitempty"`
}

// Limits bound a whole session.
type Limits struct {
	Pids        int64   `json:"pids"`
	MemoryBytes int64   `json:"memoryBytes"`
	CPUs        float64 `json:"cpus"`
	// Required refuses the start where a limit cannot be enforced.
	Required bool `json:"required"`
}

// DefaultPolicy is what a missing file means. It grants nothing.
func DefaultPolicy() Policy {
	return Policy{
		Mode:            Advisory,
		WriteGate:       GateAuto,
		EnvFiles:        EnvDeny,
		Limits:          Limits{Pids: 512, MemoryBytes: 1 << 30, CPUs: 2},
		Checkpoints:     defaultCheckpoints(),
		ToolQueueMs:     2000,
		StartupBudgetMs: 30000,
		IdleTimeoutMs:   1800000,
	}
}

// PolicyFile is a checked policy with its per-workspace overrides applied.
type PolicyFile struct {
	Base Policy
	// Workspaces is keyed by the path as the file spells it.
	Workspaces map[string]Policy
	// Path is where it was loaded from, and Missing that no file is there.
	Path    string
	Missing bool
}

type policyDocument struct {
	Policy
	Schema     string                    `json:"$schema"`
	Workspaces map[string]jsontext.Value `json:"workspaces"`
}

// ParsePolicy checks the text of a policy file. It touches no file.
func ParsePolicy(data []byte) (*PolicyFile, error) {
	// RFC 8259 lets a parser ignore the byte order mark that some editors add.
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	doc := policyDocument{Policy: DefaultPolicy()}
	if err := Decode(data, &doc); err != nil {
		return nil, err
	}
	if err := doc.check(); err != nil {
		return nil, err
	}
	if doc.GitDir != "" {
		return nil, invalid("gitDir", "belongs in one workspace's entry under workspaces")
	}
	file := &PolicyFile{Base: doc.Policy, Workspaces: map[string]Policy{}}
	for _, path := range slices.Sorted(maps.Keys(doc.Workspaces)) {
		policy, err := override(data, path, doc.Workspaces[path])
		if err != nil {
			reason := strings.Replace(Classify(err, SchemaInvalid).Reason, "the top level", "the entry", 1)
			return nil, Errorf(SchemaInvalid, "workspaces[%q]: %s", path, reason)
		}
		file.Workspaces[path] = policy
	}
	return file, nil
}

// override decodes an entry on top of the base: arrays and plain values
// replace the base's, while env, limits and checkpoints merge key by key. The base is
// decoded afresh so that the two share no slice or map.
func override(data []byte, path string, entry jsontext.Value) (Policy, error) {
	if err := checkPath("the key", path); err != nil {
		return Policy{}, err
	}
	doc := policyDocument{Policy: DefaultPolicy()}
	if err := Decode(data, &doc); err != nil {
		return Policy{}, err
	}
	if err := Decode(entry, &doc.Policy); err != nil {
		return Policy{}, err
	}
	return doc.Policy, doc.check()
}
