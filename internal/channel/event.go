package channel

import (
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/jsonvalue"
)

// maxWhole is the size up to which an event is sent whole. Standard Webhooks advises
// no more, and a receiver that refused a message for its size would do so for ever.
const maxWhole = 20_000

// An event is the body of a message in the json format, laid out as Standard
// Webhooks advises.
type event struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      eventData `json:"data"`
}

type eventData struct {
	Node      string   `json:"node"`
	Tenant    string   `json:"tenant"`
	Caller    string   `json:"caller"`
	Run       call.Run `json:"run"` // if it is paused, Pending holds the event's one question
	Truncated bool     `json:"truncated,omitempty"`
}

// events returns the event of a run's end, or else one for each new question.
func events(node string, run call.Run, caller call.Caller, asked []call.Pause) []event {
	about := func(status call.Status, pending ...call.Pause) event {
		return fit(event{Type: "run." + string(status), Timestamp: run.UpdatedAt, Data: eventData{
			Node: node, Tenant: caller.Tenant, Caller: caller.String(),
			Run: call.Run{
				ID: run.ID, Tool: run.Tool, Status: status, Result: run.Result, Error: run.Error, Pending: pending,
				ThreadID: run.ThreadID, CreatedAt: run.CreatedAt, UpdatedAt: run.UpdatedAt,
			},
		}})
	}
	if run.Status.Ended() {
		return []event{about(run.Status)}
	}
	all := make([]event, len(asked))
	for i, question := range asked {
		all[i] = about(call.Paused, question)
	}
	return all
}

// fit leaves out of an event that is too large the parts that have no small limit of
// their own. The receiver can get them from the run.
func fit(e event) event {
	run := &e.Data.Run
	// A result may have megabytes, and is not worth encoding to find that out.
	if len(run.Result) <= maxWhole {
		if text, err := jsonvalue.Marshal(e); err == nil && len(text) <= maxWhole {
			return e
		}
	}
	e.Data.Truncated, run.Result, run.ThreadID = true, nil, ""
	for i := range run.Pending {
		question := &run.Pending[i]
		question.Choices, question.Schema, question.Default = nil, nil, nil
	}
	return e
}
