// Package spec is Realm's data: the policy, the path rules, the error
// catalogue, and the container profile with its verifier. It trusts the policy
// file once its owner and mode are checked, and nothing that a workspace holds.
package spec

import (
	"errors"
	"fmt"
)

// Code classes an error by what the caller does next.
type Code string

// The catalogue. Codes are added, never renamed or reused.
const (
	RealmUnbound           Code = "REALM_UNBOUND"
	RealmNotActive         Code = "REALM_NOT_ACTIVE"
	RealmStopping          Code = "REALM_STOPPING"
	RealmInvalidTransition Code = "REALM_INVALID_TRANSITION"
	PolicyDenied           Code = "POLICY_DENIED"
	SchemaInvalid          Code = "SCHEMA_INVALID"
	PathEscape             Code = "PATH_ESCAPE"
	CredentialPathDenied   Code = "CREDENTIAL_PATH_DENIED"
	ProtectedPathDenied    Code = "PROTECTED_PATH_DENIED"
	LockConflict           Code = "LOCK_CONFLICT"
	WriteNotAtomic         Code = "WRITE_NOT_ATOMIC"
	AuditWriteFailed       Code = "AUDIT_WRITE_FAILED"
	ShellNotAllowed        Code = "SHELL_NOT_ALLOWED"
	EgressDenied           Code = "EGRESS_DENIED"
	ToolTimeout            Code = "TOOL_TIMEOUT"
	StartupBudgetExceeded  Code = "STARTUP_BUDGET_EXCEEDED"
	SandboxStartFailed     Code = "SANDBOX_START_FAILED"
	Internal               Code = "INTERNAL"

	SandboxLost      Code = "SANDBOX_LOST"
	ShimUnreachable  Code = "SHIM_UNREACHABLE"
	StateUnusable    Code = "STATE_UNUSABLE"
	WorkspaceInvalid Code = "WORKSPACE_INVALID"
	LimitExceeded    Code = "LIMIT_EXCEEDED"
	Cancelled        Code = "CANCELLED"
	AuditBroken      Code = "AUDIT_BROKEN"

	EgressFailed    Code = "EGRESS_FAILED"
	PortUnavailable Code = "PORT_UNAVAILABLE"

	NotFound      Code = "NOT_FOUND"
	WrongFileType Code = "WRONG_FILE_TYPE"
	IOFailed      Code = "IO_FAILED"
	EditNoMatch   Code = "EDIT_NO_MATCH"
	EditAmbiguous Code = "EDIT_AMBIGUOUS"

	CheckpointFailed     Code = "CHECKPOINT_FAILED"
	UndoConflict         Code = "UNDO_CONFLICT"
	ConfirmationRequired Code = "CONFIRMATION_REQUIRED"

	AlreadyExists  Code = "ALREADY_EXISTS"
	MergeConflict  Code = "MERGE_CONFLICT"
	CommitsRefused Code = "COMMITS_REFUSED"
	UnacceptedWork Code = "UNACCEPTED_WORK"

	ImageMissing    Code = "IMAGE_MISSING"
	ImagePullFailed Code = "IMAGE_PULL_FAILED"
	ImageInvalid    Code = "IMAGE_INVALID"
	EngineStopped   Code = "ENGINE_STOPPED"
)

// catalogue holds what every error of a code shares. Retryable means that the
// same call may succeed later with nothing changed by the caller.
var catalogue = map[Code]struct {
	retryable bool
	hint      string
}{
	RealmUnbound:           {false, "start a session with `realmctl up`"},
	RealmNotActive:         {true, "see the cause with `realmctl status`, then run `realmctl retry`"},
	RealmStopping:          {true, "wait for the session to end, then call again"},
	RealmInvalidTransition: {false, "see the current state with `realmctl status`"},
	PolicyDenied:           {false, "see what the policy grants with `realmctl policy check`"},
	SchemaInvalid:          {false, "correct the input and call again"},
	PathEscape:             {false, "use a path that stays inside the workspace"},
	CredentialPathDenied:   {false, "work without this file, or have the user add it to credentialAllow"},
	ProtectedPathDenied:    {false, "have the user make this change, or add the path to protectAllow"},
	LockConflict:           {true, "read the file again, then repeat the change"},
	WriteNotAtomic:         {false, "the file is unchanged; check free space and permissions"},
	AuditWriteFailed:       {true, "check free space and permissions in the state folder"},
	ShellNotAllowed:        {false, "pass argv instead of script, or have the user set shellEnabled"},
	EgressDenied:           {false, "have the user run `realmctl allow HOST:PORT`"},
	ToolTimeout:            {true, "raise the timeout, or run the command in the background"},
	StartupBudgetExceeded:  {true, "run `realmctl retry`, or raise startupBudgetMs"},
	SandboxStartFailed:     {true, "run `realmctl doctor`, fix the cause, then run `realmctl retry`"},
	Internal:               {false, "see the shim's log under log/ in the state folder"},

	SandboxLost:      {false, "the command was not run again; check its effects, then run `realmctl retry`"},
	ShimUnreachable:  {true, "run `realmctl down`, then `realmctl up`"},
	StateUnusable:    {false, "fix the state folder, or choose another with --state-dir"},
	WorkspaceInvalid: {false, "choose a project folder with --workspace"},
	LimitExceeded:    {false, "split the work into smaller calls"},
	AuditBroken:      {false, "keep a copy of audit/ in the state folder; the lines that are not named still stand"},
	Cancelled:        {true, "call again if the result is still wanted"},

	EgressFailed:    {true, "the host is allowed; check that it can be reached from outside the sandbox"},
	PortUnavailable: {true, "free the port, or choose another"},

	NotFound:      {false, "check the name"},
	WrongFileType: {false, "list the parent folder to see what the path is"},
	IOFailed:      {false, "check permissions and free space"},
	EditNoMatch:   {false, "read the file again and copy the text exactly"},
	EditAmbiguous: {false, "include more of the surrounding text"},

	CheckpointFailed:     {true, "free some space for the state folder, or have the user set checkpoints.enabled to false"},
	UndoConflict:         {false, "name other paths, or have the user run `realmctl undo --force`, which saves these edits first"},
	ConfirmationRequired: {false, "have the user run `realmctl undo` on a terminal, or with --yes"},

	AlreadyExists:  {false, "choose another name"},
	MergeConflict:  {false, "accept other paths; or pass --markers to resolve the conflicts in the workspace, or --theirs to take the fork's side"},
	CommitsRefused: {false, "accept the files alone with --no-commits"},
	UnacceptedWork: {false, "keep it with `realmctl fork accept`, or lose it with --force"},

	ImageMissing:    {false, "have the user run `realmctl image pull`, then `realmctl retry`"},
	ImagePullFailed: {true, "check the image's name, and that its registry can be reached"},
	ImageInvalid:    {false, "the image was not stored; build it again, or use another"},
	EngineStopped:   {false, "have the user start the container again, set image in the policy, or choose the host's system with `realmctl up --native`"},
}

// Error is a refusal or failure as every surface reports it.
type Error struct {
	Code      Code   `json:"code"`
	Reason    string `json:"reason"`
	Retryable bool   `json:"retryable"`
	Hint      string `json:"hint"`

	cause error
}

// Errorf makes an error with the catalogue's hint. It honours %w.
func Errorf(code Code, format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	entry := catalogue[code]
	return &Error{Code: code, Reason: cause.Error(), Retryable: entry.retryable, Hint: entry.hint, cause: cause}
}

// WithHint returns a copy of e with a more exact next step.
func (e *Error) WithHint(format string, args ...any) *Error {
	c := *e
	c.Hint = fmt.Sprintf(format, args...)
	return &c
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Reason }

func (e *Error) Unwrap() error { return e.cause }

// Classify returns the *Error in err's chain, or err under the fallback code.
// err must not be nil.
func Classify(err error, fallback Code) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return Errorf(fallback, "%w", err)
}

// CodeOf returns err's code: empty for nil, Internal for an unclassed error.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	return Classify(err, Internal).Code
}
