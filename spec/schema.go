package spec

import _ "embed" // for the schema

// PolicySchema is the published JSON Schema of the policy file. ParsePolicy
// does not use it, since a validator would slow every call; a test holds the
// two together.
//
//go:embed policy.schema.json
var PolicySchema string
