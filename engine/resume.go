package engine

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/dedupe"
	"github.com/meshd/meshd/engine/internal/script"
	"github.com/meshd/meshd/internal/address"
	"github.com/meshd/meshd/internal/store"
)

// Resume has a run go on, for an operator. One that lives looks again at all that it
// waits for; no question is answered, apart from whether to run one that was held back.
// One that has failed is taken up from its journal, with no deadline.
func (e *Engine) Resume(ctx context.Context, id string, by call.Caller) error {
	ref := call.Ref{ID: id, Caller: by}
	run, _, err := find(e.cfg.Store.Read(), ref)
	switch {
	case err != nil:
		return e.readError(err)
	case len(run.Pending) == 1 && isHeldBack(id, run.Pending[0]):
		return e.Answer(ctx, ref, call.Answer{Pause: run.Pending[0].ID, Value: json.RawMessage("true"), By: by.String()})
	case run.Status.Ended():
		err = e.revive(ctx, run)
	}
	if err != nil {
		return e.writeError(err)
	}
	e.Wake(id)
	return nil
}

// revive makes a failed run a live one. So it does with one that its parent cancelled,
// since the parent cannot go on without it.
func (e *Engine) revive(ctx context.Context, run call.Run) error {
	db := e.cfg.Store.Read()
	req, program, err := readRequest(db, run.ID)
	if err != nil {
		return err
	}
	if run.Status == call.Completed || run.Status == call.Aborted && req.Parent == "" {
		return call.Errorf(call.InvalidArgs, "run %s is %s, and only one that is paused or has failed can be resumed; make a new call", run.ID, run.Status)
	}
	tool, err := e.toolOf(program, req)
	if err != nil {
		return err
	}
	journal, err := readJournal(db, run.ID)
	if err != nil {
		return err
	}
	if journal[unwindStep] != nil {
		return call.Errorf(call.InvalidArgs, "run %s has begun to undo its work, so it cannot go on; make a new call", run.ID)
	}

	again, turns := rewind(journal)
	for _, s := range again {
		if err := e.prepareAgain(ctx, req.Caller, s); err != nil {
			return err
		}
	}
	// The execution that ended the run may still be showing it so.
	if err := e.retired.Until(ctx, func() bool { return !e.executionOf(run.ID).ended() }); err != nil {
		return call.AsError(err)
	}

	req.Deadline = time.Time{}
	keys, _ := e.judge(tool, req, e.now()) // it was judged when it started
	return e.cfg.Store.Write(func(tx *store.Tx) error {
		n, err := tx.Exec(`
			UPDATE runs SET status = 'running', error = NULL, cancelled = 0, unsettled = 0, wake_at = 0, crashes = 0,
				turns = ?, cursor = cursor + 1, updated_at = ?
			WHERE id = ? AND status = ? AND cursor = ?`, turns, e.now().UnixMilli(), run.ID, string(run.Status), int64(run.Cursor))
		if err != nil || n == 0 {
			return err // another operator got there first
		}
		if err := dedupe.Reclaim(tx, keys, run.ID, e.now()); err != nil {
			return err
		}
		req.Args = nil
		_, err = tx.Exec(`UPDATE requests SET request = ? WHERE run_id = ?`, store.JSON(&req), run.ID)
		return errors.Join(err, rewriteJournal(tx, run.ID, journal))
	})
}

// rewind takes out of a journal the failures that the script did nothing about: those
// that it heard of after it had asked for its last step. To try an earlier one again
// could do twice what the script has since done in another way. It returns their
// steps, and how many turns a replay will have seen before.
func rewind(journal map[int]*step) (again []*step, turns int) {
	lastAsked := 0
	for _, s := range journal {
		lastAsked = max(lastAsked, s.Opened)
	}
	all, kept := outcomes(journal), 0
	for _, s := range all {
		if s.Stopped = nil; s.Err != nil && s.turn > lastAsked {
			again, s.turn = append(again, s), 0
			continue
		}
		kept++
		s.turn = kept
	}
	if len(all) > 0 && slices.Contains(again, all[len(all)-1]) {
		return again, kept + 1
	}
	return again, kept // the turn that failed the run is played afresh
}

// prepareAgain readies a failed step to be tried again, such that nothing is done twice.
func (e *Engine) prepareAgain(ctx context.Context, caller call.Caller, s *step) error {
	unknown := s.Err.Code == call.OutcomeUnknown
	s.Err, s.Failures = nil, 0
	switch {
	case s.Kind == script.Call && s.Effects && s.Child != "" && !s.Guest:
		// A new attempt would repeat what the child has done, so the child goes on too.
		s.Resumed, s.Abandoned = e.now(), false
		return e.resumeChild(ctx, caller, s.Target, s.Child)
	case s.Abandoned || unknown && s.Effects:
		// The same attempt is looked into again.
	default:
		s.nextAttempt(e.now())
	}
	return nil
}

// resumeCancelled has a child go on that was cancelled, with some of its work done, when
// this run failed. Only a run that an operator has resumed still waits for such a child.
func (x *execution) resumeCancelled(s *step) {
	caller, target, child := x.req.Caller, s.Target, s.Child
	x.spawn(s, func(ctx context.Context, post func(func())) {
		err := x.e.resumeChild(ctx, caller, target, child)
		if ctx.Err() != nil {
			return
		}
		post(func() {
			if s.Abandoned, s.Effects = false, true; err != nil {
				x.fail(s, call.AsError(err))
				return
			}
			s.Resumed = x.e.now()
			x.interrupt(s)
			x.save(s)
			x.next.ready = append(x.next.ready, s)
		})
	})
}

func (e *Engine) resumeChild(ctx context.Context, caller call.Caller, target, id string) error {
	caller.Operator = false
	child, err := e.cfg.Steps.Watch(ctx, call.Ref{ID: id, Caller: caller}, 0)
	if err == nil && child.Error != nil {
		caller.Operator = true
		tool, args := address.OperatorCall(address.Resume, id)
		_, err = e.cfg.Steps.Start(ctx, call.Request{Tool: tool, Args: args, Caller: caller})
	}
	if err == nil {
		return nil
	}
	why := call.AsError(err)
	if why.Code == call.NotFound && child.ID != "" {
		why = call.Errorf(call.Forbidden, "an operator of its node must do that")
	}
	return call.Errorf(why.Code, "the call of %s ended with some of its work done, so its run %s must be resumed first: %s", target, id, why.Message)
}

func rewriteJournal(tx *store.Tx, run string, journal map[int]*step) error {
	if _, err := tx.Exec(`DELETE FROM steps WHERE run_id = ?`, run); err != nil {
		return err
	}
	for _, s := range journal {
		if err := writeStep(tx, run, s); err != nil {
			return err
		}
	}
	return nil
}
