package mcpdoor

import (
	"context"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/expose/internal/web"
)

// A wait is one tools/call, from when it has a run until it has a reply.
type wait struct {
	door     *Door
	x        *exchange
	until    time.Time
	run      call.Run // as last seen, less the events that have been reported
	progress progress

	elicits bool         // questions are still put to the user
	rounds  int          // of forms, so far
	known   []call.Pause // were pending before this request, so the model has heard of them
	settled []string     // have an answer, though the run may not show it yet
	notes   []string     // on answers that were not taken, for the next form or the reply
}

func (d *Door) newWait(x *exchange, meta *mcp.Meta) *wait {
	w := &wait{door: d, x: x, until: time.Now().Add(d.patience), elicits: x.elicits()}
	if meta != nil {
		w.progress.token = meta.ProgressToken
	}
	return w
}

// attach makes the wait one for a run that exists, if that is the caller's.
func (w *wait) attach(ctx context.Context, id string) *call.Error {
	run, refusal := w.door.look(ctx, w.until, w.x.ref(id))
	if refusal != nil {
		return refusal
	}
	w.run, w.run.Events = run, nil
	if isRunTool(w.x.name) {
		w.known = run.Pending
	}
	return nil
}

// reply waits until the run ends, has a question or has taken too long,
// and tells the host in the best way that it has declared.
func (w *wait) reply(ctx context.Context) *mcp.CallToolResult {
	patience, cancel := context.WithDeadline(ctx, w.until)
	defer cancel()
	_, err := call.Follow(patience, w.door.gate, w.x.caller, w.run, func(run call.Run) bool {
		if note, ok := w.see(run); ok {
			_ = w.door.server.SendProgressNotificationToClient(ctx, note) // progress may be lost
		}
		return !w.hasNews()
	})
	switch {
	case err != nil && patience.Err() == nil:
		return w.lost(err)
	case w.run.Status.Ended():
		return w.result()
	case w.x.takesTasks() && !isRunTool(w.x.name):
		return w.x.takeOver(func(_ context.Context, r response) { r.finish(newTask(w.run)) })
	case !w.elicits || !w.hasNews() || len(w.questions()) == 0 || w.rounds >= maxRounds:
		return w.result()
	case w.x.stateless():
		return w.inputRequired()
	}
	return w.x.takeOver(func(ctx context.Context, r response) { r.finish(w.converse(ctx, r)) })
}

// see takes in a state of the run, and returns the progress to report, if any.
func (w *wait) see(run call.Run) (mcp.ProgressNotification, bool) {
	w.run, w.run.Events = run, nil
	return w.progress.next(run)
}

// questions returns those that the calling side has yet to answer.
func (w *wait) questions() []call.Pause {
	return slices.DeleteFunc(forCallingSide(w.run), func(q call.Pause) bool { return slices.Contains(w.settled, q.ID) })
}

func forCallingSide(run call.Run) []call.Pause {
	return slices.DeleteFunc(slices.Clone(run.Pending), func(q call.Pause) bool {
		return q.Ask != call.AskUser && q.Ask != call.AskCaller
	})
}

// hasNews reports whether a question is reason to stop waiting. One that the model
// knows of and can do nothing about is not, or it would ask again without end.
func (w *wait) hasNews() bool {
	return w.x.name != cancelTool && slices.ContainsFunc(w.run.Pending, func(q call.Pause) bool {
		answerable := q.Ask == call.AskCaller || q.Ask == call.AskUser && w.elicits
		return !slices.Contains(w.settled, q.ID) && (answerable || !includes(w.known, q.ID))
	})
}

// result returns the reply for the run as it stands.
func (w *wait) result() (result *mcp.CallToolResult) {
	switch {
	case isRunTool(w.x.name):
		result = report(w.run, w.x.elicits())
	case w.run.Status.Ended():
		result = outcome(w.run)
	default:
		// After a restart, a peer's tool may not be listed again yet.
		tool, listed := w.door.lookUp(w.x.name)
		result = handle(w.run, w.x.elicits(), tool.typed || !listed)
	}
	for _, note := range w.notes {
		addText(result, note)
	}
	return result
}

// lost returns the reply for a wait that the node had to give up.
func (w *wait) lost(err error) *mcp.CallToolResult {
	e := web.LostTrack(w.run, err)
	if w.run.ID != "" {
		e = call.Errorf(e.Code, "%s, or call %s with its id", e.Message, waitTool)
	}
	return failure(w.run.ID, e)
}
