package call

import (
	"context"
	"encoding/json"
)

// A Tool describes something that can be called.
type Tool struct {
	Address      string          `json:"address"`
	Description  string          `json:"description"`
	Version      string          `json:"version,omitempty"`
	InputSchema  json.RawMessage `json:"inputSchema,omitempty"`  // JSON Schema of the args
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"` // JSON Schema of the result

	// Key names the args that form the tool's business key. Within a tenant,
	// calls that agree on them share one run, whoever makes them.
	Key []string `json:"key,omitempty"`

	// ReadOnly says that the tool changes nothing.
	ReadOnly bool `json:"readOnly,omitempty"`

	// Route lists the nodes between this one and the tool, nearest first.
	Route []string `json:"route,omitempty"`
}

// A Func makes one attempt at a step, and the engine makes it durable.
//
// An error means that nothing was done. A Func that cannot tell returns an
// [Error] with the code [OutcomeUnknown], and an operator is asked. The context
// ends when the run is cancelled, passes its deadline or the node stops. Emit
// reports progress, and does nothing once the Func has returned.
type Func func(ctx context.Context, req Request, emit func(Event)) (Outcome, error)

// An Outcome is how an attempt by a [Func] ended.
type Outcome struct {
	Result json.RawMessage // none is null

	// Question, if set, pauses the run. The Func is then called again with
	// Request.Answer. The engine gives the pause its ID; Kind defaults to
	// [Confirm] and Ask to [AskUser].
	Question *Pause
}
