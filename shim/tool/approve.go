package tool

import "time"

// Question is a refused connection that waits for the user. The approve tool,
// which only the user can call, writes the list of them on its stream as one
// line of JSON, at once and whenever it changes.
type Question struct {
	ID   int    `json:"id"`
	Host string `json:"host"`
	Port int    `json:"port"`
	// Private says that the name leads to an address that is not public.
	Private bool `json:"private"`
	// Command is the process that asked, then its parents. Each chose its own text.
	Command  []string  `json:"command"`
	Deadline time.Time `json:"deadline"`
}

// The answers that grant nothing lasting. A call of allow answers too.
const (
	AnswerOnce  = "once"
	AnswerNo    = "no"
	AnswerNever = "never"
)

// AnswerParams are the parameters of approve_answer, which only the user can
// call. It is NotFound once the question waits no more.
type AnswerParams struct {
	ID     int    `json:"id"`
	Answer string `json:"answer"`
}
