package engine

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/dedupe"
	"github.com/meshd/meshd/internal/jsonvalue"
	"github.com/meshd/meshd/internal/store"
)

// A batch is what has happened in a run since its last commit.
type batch struct {
	dirty   bool
	steps   map[int]*step
	events  []call.Event
	cancels []call.Ref // owed to calls that the run has abandoned
	ready   []*step    // to begin after the commit
}

// An ending is the outcome of a run.
type ending struct {
	status call.Status
	result json.RawMessage
	err    *call.Error
}

var errLostRun = errors.New("the run has another owner or a new signal")

// save puts a step in the next commit.
func (x *execution) save(s *step) {
	if x.next.steps == nil {
		x.next.steps = map[int]*step{}
	}
	x.next.steps[s.n], x.next.dirty = s, true
}

// log puts events in the next commit.
func (x *execution) log(events ...call.Event) {
	now := x.e.now()
	for _, e := range events[max(0, len(events)-eventsKept):] {
		if e.Kind != call.Phase {
			e.Kind = call.Log
		}
		e.Text, e.Tool, e.At = clip(e.Text), clip(e.Tool), now
		x.next.events, x.next.dirty = append(x.next.events, e), true
	}
}

const partlyDone = "; but earlier steps of the run took effect, and a new run would repeat them"

// finish ends the run with the next commit, unless it has an ending already.
func (x *execution) finish(result json.RawMessage, failure *call.Error) {
	if x.end != nil {
		return
	}
	if failure == nil {
		x.effects = x.effects || !x.tool.ReadOnly && x.tool.script == nil
		failure = x.checkResult(result)
	}
	x.next.dirty = true
	switch {
	case failure == nil:
		x.end = &ending{status: call.Completed, result: result}
		x.effects = x.effects || !x.tool.ReadOnly
	case failure == x.halt && failure.Code == call.WorkflowAborted:
		x.end = &ending{status: call.Aborted, err: failure}
	default:
		x.end = &ending{status: call.Failed, err: &call.Error{Code: failure.Code, Message: clip(failure.Message)}}
	}
	for _, s := range x.openSteps() {
		x.abandon(s)
	}
	// As a refusal, this code tells a caller that it is safe to start again.
	if e := x.end.err; e != nil && e.Code == call.Unavailable && x.effects && !strings.HasSuffix(e.Message, partlyDone) {
		e.Message += partlyDone
	}
}

func (x *execution) checkResult(result json.RawMessage) *call.Error {
	code := call.ScriptError
	if x.tool.script == nil {
		code = call.ToolError
	}
	if fault := jsonvalue.Check("the result of "+x.req.Tool, result, call.MaxResult); fault != nil {
		if fault.Code != call.TooLarge {
			fault.Code = code
		}
		return fault
	}
	if err := x.tool.output.validate(result); err != nil {
		return call.Errorf(code, "the result of %s does not fit its output schema: %v", x.req.Tool, err)
	}
	return nil
}

// abandon gives up on a step whose outcome the run will not wait for.
func (x *execution) abandon(s *step) {
	x.interrupt(s)
	switch {
	case s.Kind == stepCall && !s.begun:
		x.log(call.Event{Text: fmt.Sprintf("the call of %s was never sent, because the run ended first; await it if it is needed", s.Target)})
	case s.Kind == stepCall && !s.doubt && s.dock.close():
		// Every try was refused, and there will be no other.
	case s.Kind == stepCall:
		x.effects = true
		x.next.cancels = append(x.next.cancels, call.Ref{Caller: x.stepCaller(), Tool: s.Target, Key: x.keyOf(s)})
		x.save(s)
	case s.Kind == stepFunc && !x.tool.ReadOnly && (s.Sent || x.tool.repeatable && s.doubt || s.Pause != nil && s.Pause.Kind == call.Settle):
		x.effects = true
	}
}

// stopEarly ends a run that was cancelled or is past its deadline. A Go function
// at work is told to stop, and has the last word: it may still succeed.
func (x *execution) stopEarly() {
	if x.attempting() {
		x.open[1].worker()
		return
	}
	x.finish(nil, x.halt)
}

// commit stores the batch, if there is one, and then tells those who wait.
func (x *execution) commit() error {
	if !x.next.dirty {
		return nil
	}
	return x.write(sql.NullInt64{Valid: x.end == nil}, false)
}

// write stores the batch and when the run next needs an owner. If the owner is
// leaving, it fails unless that owner has seen every signal.
func (x *execution) write(wakeAt sql.NullInt64, leaving bool) error {
	before, now, b := x.cursor, x.e.now(), x.next
	x.cursor += call.Cursor(len(b.events))
	lastEvent := x.cursor
	if w := x.gatherWaiting(); !w.equal(x.waiting) {
		x.waiting = w
		x.cursor++
	}
	r, news := x.row(now), x.cursor > before || x.end != nil

	x.committed.Store(nil)
	var wake, parents []string
	err := x.e.cfg.Store.Write(func(tx *store.Tx) (err error) {
		if err := x.writeRow(tx, r, wakeAt, leaving); err != nil {
			return err
		}
		for _, s := range b.steps {
			if err := writeStep(tx, x.id, s); err != nil {
				return err
			}
		}
		if err := writeEvents(tx, x.id, b.events, lastEvent); err != nil {
			return err
		}
		for _, target := range b.cancels {
			id, err := oweCancel(tx, target, now)
			if err != nil {
				return err
			}
			wake = append(wake, id)
		}
		// The parent of a young run is still watching it.
		if news && now.Sub(x.createdAt) >= minLinger/2 {
			if parents, err = x.parents(tx); err != nil {
				return err
			}
		}
		return x.settleKeys(tx, now)
	})
	if err != nil {
		return fmt.Errorf("commit: %w", err)
	}

	x.committed.Store(r)
	x.next = batch{ready: b.ready}
	if x.crashes == 0 {
		x.leaveCell()
	}
	if news {
		x.e.watchers.notify(x.id)
	}
	for _, id := range wake {
		x.e.Wake(id)
	}
	for _, id := range parents {
		x.e.cfg.WakeParent(id)
	}
	return nil
}

// row returns the run as it now stands.
func (x *execution) row(now time.Time) *row {
	r := &row{tenant: x.req.Caller.Tenant, caller: x.req.Caller.String(), Run: call.Run{
		ID: x.id, Tool: x.req.Tool, Status: call.Running, ThreadID: x.req.Context.ThreadID,
		CreatedAt: x.createdAt, UpdatedAt: now, Cursor: x.cursor, Effects: x.effects,
	}}
	if x.end != nil {
		r.Status, r.Result, r.Error = x.end.status, x.end.result, x.end.err
		return r
	}
	if r.Pending, r.Awaits = x.waiting.Pending, x.waiting.Awaits; len(r.Pending) > 0 {
		r.Status = call.Paused
	}
	return r
}

func (x *execution) writeRow(tx *store.Tx, r *row, wakeAt sql.NullInt64, leaving bool) error {
	var shown *waiting
	if len(r.Pending)+len(r.Awaits) > 0 {
		shown = &waiting{r.Pending, r.Awaits}
	}
	n, err := tx.Exec(`
		UPDATE runs SET status = ?, updated_at = ?, wake_at = ?, crashes = ?, turns = ?, cursor = ?, effects = ?, waiting = ?, error = ?, result = ?
		WHERE id = ? AND epoch = ? AND status IN ('running', 'paused') AND (signals = ? OR NOT ?)`,
		string(r.Status), r.UpdatedAt.UnixMilli(), wakeAt, x.crashes, x.turns, int64(r.Cursor), r.Effects, store.JSON(shown), store.JSON(r.Error), []byte(r.Result),
		x.id, x.epoch, x.signals, leaving)
	if err == nil && n != 1 {
		return errLostRun
	}
	return err
}

// settleKeys starts the retention of an ended run's keys. A run that leaves
// nothing done frees its business key, so that the work can be asked for again.
func (x *execution) settleKeys(tx *store.Tx, now time.Time) error {
	if x.end == nil {
		return nil
	}
	if x.end.status != call.Completed && !x.effects {
		if _, err := dedupe.Release(tx, x.id); err != nil {
			return err
		}
	}
	return dedupe.Settle(tx, x.id, now)
}

func (x *execution) parents(tx *store.Tx) ([]string, error) {
	parents, err := store.Collect(tx.Query(`SELECT parent FROM joins WHERE run_id = ? AND parent <> ''`, x.id), store.Column[string])
	if x.req.Parent != "" {
		parents = append(parents, x.req.Parent)
	}
	return parents, err
}

// gatherWaiting returns what the open steps wait for, in a fixed order.
func (x *execution) gatherWaiting() (w waiting) {
	if x.end != nil {
		return x.waiting // the end is news enough
	}
	for _, s := range x.open {
		if s.Pause != nil {
			w.Pending = append(w.Pending, *s.Pause)
		}
		w.Pending = append(w.Pending, s.Below.Pending...)
		w.Awaits = append(w.Awaits, s.Below.Awaits...)
	}
	slices.SortFunc(w.Pending, func(a, b call.Pause) int { return strings.Compare(a.ID, b.ID) })
	slices.Sort(w.Awaits)
	return waiting{slices.CompactFunc(w.Pending, samePause), slices.Compact(w.Awaits)}
}
