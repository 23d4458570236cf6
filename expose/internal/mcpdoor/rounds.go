package mcpdoor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/meshd/meshd/call"
)

// maxRounds is how often one call asks, before it gets a handle. The official clients
// fail a call at its tenth round, and the model would not learn that a run goes on.
const maxRounds = 8

// inputRequired returns the questions as the stateless revision asks them. The host
// sends the call again, with the state and the filled forms.
func (w *wait) inputRequired() *mcp.CallToolResult {
	requests := server.NewInputRequestBuilder(fmt.Sprintf("%d:%s", w.rounds+1, w.run.ID))
	for _, q := range w.questions() {
		f := newForm(q)
		requests.Elicit(f.key, f.params(w.notes))
	}
	return requests.ToolResult()
}

// resume goes on with the run that inputRequired named, and never starts one. The
// state needs no signature: the gate admits only a run that the caller may steer anyway.
func (w *wait) resume(ctx context.Context, state string) *call.Error {
	foreign := call.Errorf(call.InvalidArgs, "the requestState is not from a call of %.200q; send it back as it came", w.x.name)
	count, id, _ := strings.Cut(state, ":")
	rounds, err := strconv.ParseUint(count, 10, 8)
	if err != nil || id == "" {
		return foreign
	}
	w.rounds = int(rounds)
	if refusal := w.attach(ctx, id); refusal != nil {
		if refusal.Transient() {
			return call.Errorf(call.OutcomeUnknown, "the run is out of reach (%v). %s", refusal, goesOn(id))
		}
		return refusal
	}
	if tool, listed := w.door.lookUp(w.x.name); listed && tool.address != w.run.Tool {
		return foreign
	}
	forms := w.x.Params.InputResponses
	for _, key := range slices.Sorted(maps.Keys(forms)) {
		if v, ok := w.door.submit(ctx, w.until, w.x.ref(id), key, forms[key]); ok {
			w.hear(v)
		}
	}
	return nil
}
