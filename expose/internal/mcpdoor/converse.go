package mcpdoor

import (
	"context"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/meshd/meshd/call"
)

// A conversation is a wait that asks its questions as the session-based revisions do:
// by requests on the call's own stream.
type conversation struct {
	*wait
	out    response
	listen func(verdict)
	shown  map[string]bool // the questions whose dialogs it waits for, by id
}

// converse asks each question as it comes, until the run ends, the user stops answering
// or the time is up. Dialogs outlast it: an answer counts whenever it arrives.
func (w *wait) converse(ctx context.Context, out response) *mcp.CallToolResult {
	var watching sync.WaitGroup
	defer watching.Wait()
	patience, cancel := context.WithDeadline(ctx, w.until)
	defer cancel()

	states, verdicts, ended := make(chan call.Run), make(chan verdict), make(chan error, 1)
	from := w.run
	watching.Go(func() {
		_, err := call.Follow(patience, w.door.gate, w.x.caller, from, func(run call.Run) bool { return offer(patience, states, run) })
		ended <- err
	})
	c := conversation{wait: w, out: out, listen: func(v verdict) { offer(patience, verdicts, v) }, shown: map[string]bool{}}

	for c.update() {
		select {
		case run := <-states:
			if note, ok := w.see(run); ok {
				out.send(message{Method: mcp.MCPMethod(note.Method), Params: note.Params})
			}
		case v := <-verdicts:
			c.take(v)
		case err := <-ended:
			if ctx.Err() != nil {
				c.abandon()
			}
			if err != nil && patience.Err() == nil {
				return w.lost(err)
			}
			return w.result()
		}
	}
	return w.result()
}

// offer sends v, and reports whether it was taken before ctx ended.
func offer[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
}

// update makes the host's dialogs those of the open questions, and reports whether
// there is reason to go on waiting.
func (c conversation) update() bool {
	questions := c.questions()
	for id := range c.shown {
		if !includes(questions, id) {
			c.withdraw(id)
		}
	}
	asked := false
	for _, q := range questions {
		if c.elicits && !c.shown[q.ID] {
			asked = c.show(q) || asked
		}
	}
	if asked {
		c.notes = nil
	}
	return !c.run.Status.Ended() && (len(c.shown) > 0 || !c.hasNews())
}

// show waits for the dialog of a question, and reports whether it had to open one.
func (c conversation) show(q call.Pause) bool {
	c.shown[q.ID] = true
	f := newForm(q)
	id := dialogID(c.run.ID, f.key)
	if !c.door.dialogs.open(dialogKey{c.x.session, q.ID}, id, c.listen) {
		return false
	}
	c.out.send(message{ID: id, Method: mcp.MethodElicitationCreate, Params: f.params(c.notes)})
	return true
}

// withdraw closes the dialog of a question that is no longer open, unless the user has.
func (c conversation) withdraw(pause string) {
	delete(c.shown, pause)
	if d := c.door.dialogs.find(dialogKey{c.x.session, pause}); d != nil && d.close() {
		c.out.send(message{Method: mcp.MethodNotificationCancelled, Params: mcp.CancelledNotificationParams{
			RequestId: mcp.NewRequestId(d.id), Reason: "the question is no longer open",
		}})
	}
}

func (c conversation) take(v verdict) {
	delete(c.shown, v.pause)
	c.hear(v)
	// A host that fills in forms by itself might never get one right.
	if v.refusal != nil {
		c.rounds++
		c.elicits = c.elicits && c.rounds < maxRounds
	}
}

// abandon forgets the dialogs of a host that has gone, and may never have seen them.
func (c conversation) abandon() {
	for id := range c.shown {
		c.door.dialogs.forget(dialogKey{c.x.session, id})
	}
}
