package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/address"
	"github.com/meshd/meshd/internal/wait"
)

const (
	// defaultReach is how long a call tries to reach its target: long enough for a
	// restart or a deployment.
	defaultReach = 5 * time.Minute

	// The pauses between tries.
	firstBackoff, maxBackoff = 50 * time.Millisecond, 2 * time.Second
)

// keyOf returns the key of a step's current attempt.
func (x *execution) keyOf(s *step) string {
	return fmt.Sprintf("%s%s/%d/%d", address.OwnPrefix, x.id, s.n, s.Attempt)
}

// stepCaller returns the run's caller without the rights of an operator, which a
// script must not gain from who happens to call it.
func (x *execution) stepCaller() call.Caller {
	caller := x.req.Caller
	caller.Operator = false
	return caller
}

// makeCall is the work of a step of kind call: start the child, then follow it.
func (x *execution) makeCall(s *step) {
	req := call.Request{
		Tool: s.Target, Args: s.spec.Args, Key: x.keyOf(s), Caller: x.stepCaller(), Context: x.req.Context,
		Deadline: x.req.Deadline, Path: x.req.Path, MaxHops: x.req.MaxHops, Parent: x.id,
	}
	if s.spec.Timeout != nil {
		req.Deadline = earliest(req.Deadline, s.Since.Add(*s.spec.Timeout))
	}
	if s.doubt {
		req.FirstTry = s.Since
	}
	since, giveUp := s.Since, s.Since.Add(*cmp.Or(s.spec.Reach, new(defaultReach)))
	child := call.Run{ID: s.Child, Joined: s.Joined, Cursor: s.Cursor, Pending: s.Below.Pending, Awaits: s.Below.Awaits}

	dock := new(dock)
	s.dock = dock
	x.spawn(s, func(ctx context.Context, post func(func())) {
		if child.ID == "" {
			if wait.For(ctx, x.e.cfg.Clock, x.e.cfg.Clock.Until(since)) != nil {
				return
			}
			var refusal *call.Error
			child, refusal = x.e.reach(ctx, req, giveUp, dock, func() { post(func() { s.doubt = true }) })
			switch {
			case ctx.Err() != nil:
				return
			case refusal != nil:
				post(func() { x.refused(s, refusal) })
				return
			}
		}
		_, err := call.Follow(ctx, x.e.cfg.Steps, req.Caller, child, func(news call.Run) bool {
			post(func() { x.heard(s, news) })
			return true
		})
		if err != nil && ctx.Err() == nil {
			post(func() { x.askWhatHappened(s, "its run can no longer be watched ("+err.Error()+")") })
		}
	})
}

// A dock lets an execution that abandons a call learn that its worker has nothing
// under way, and keep it so. The nil dock is closed.
type dock struct{ away, closed atomic.Bool }

func (d *dock) leave() bool {
	d.away.Store(true)
	return !d.closed.Load()
}

func (d *dock) comeBack() { d.away.Store(false) }

// close reports whether the call is in the dock, where it then stays.
func (d *dock) close() bool {
	if d == nil {
		return true
	}
	d.closed.Store(true)
	return !d.away.Load()
}

// reach sends a request until it is taken or refused for good. A request with a
// FirstTry may have arrived before, and inDoubt is called when one comes to that
// state. From then on, only the executor can say that the call did not run: any
// other refusal becomes OUTCOME_UNKNOWN, and the time to give up never comes.
func (e *Engine) reach(ctx context.Context, req call.Request, giveUp time.Time, d *dock, inDoubt func()) (call.Run, *call.Error) {
	for failures := 0; ; failures++ {
		if req.FirstTry.IsZero() && !d.leave() {
			return call.Run{}, nil // the step was abandoned, and ctx has ended
		}
		tried := e.now()
		run, err := e.cfg.Steps.Start(ctx, req)
		if err == nil {
			return run, nil
		}
		refusal, pause := call.AsError(err), wait.Backoff(failures, firstBackoff, maxBackoff)
		if refusal.Reach == call.Unanswered && req.FirstTry.IsZero() {
			req.FirstTry = tried
			inDoubt()
		}
		if req.FirstTry.IsZero() && refusal.Code != call.OutcomeUnknown {
			d.comeBack()
		}
		switch doubt := !req.FirstTry.IsZero(); {
		case !refusal.Transient() && doubt:
			return run, refusal.AfterDoubt()
		case !refusal.Transient() || !doubt && !tried.Before(giveUp):
			return run, refusal
		case !doubt:
			pause = min(pause, giveUp.Sub(tried))
		}
		if wait.For(ctx, e.cfg.Clock, pause) != nil {
			return run, refusal
		}
	}
}

func (x *execution) refused(s *step, refusal *call.Error) {
	if refusal.Code == call.OutcomeUnknown {
		x.askWhatHappened(s, refusal.Message)
		return
	}
	x.failed(s, refusal, refusal.Code == call.Unavailable)
}

// failed ends a call with a failure, or tries it again if that is safe and the
// script has retries left.
func (x *execution) failed(s *step, failure *call.Error, definite bool) {
	if !definite || s.Failures >= s.spec.Retries {
		x.settle(s, nil, &call.Error{Code: failure.Code, Message: clip(failure.Message)})
		return
	}
	x.log(call.Event{Text: fmt.Sprintf("the call of %s failed and will be tried again: %v", s.Target, failure)})
	pause := wait.Backoff(s.Failures, firstBackoff, maxBackoff)
	s.Failures++
	x.retry(s, x.e.now().Add(pause))
}

// heard takes in a state of a step's child.
func (x *execution) heard(s *step, child call.Run) {
	s.Child, s.Joined, s.Cursor, s.doubt = child.ID, child.Joined, child.Cursor, true
	for _, e := range child.Events {
		e.Tool = joinTools(s.Target, e.Tool)
		x.log(e)
		x.save(s) // with its cursor, so that no line is copied twice
	}

	if child.Status.Ended() {
		x.effects = x.effects || child.Effects
		if child.Status == call.Completed {
			x.settle(s, orNull(child.Result), nil)
			return
		}
		failure := cmp.Or(child.Error, call.Errorf(call.ToolError, "%s failed and gave no reason", s.Target))
		unsure := []call.Code{call.OutcomeUnknown, call.DeadlineExceeded, call.Denied}
		x.failed(s, failure, child.Status == call.Failed && !child.Effects && !slices.Contains(unsure, failure.Code))
		return
	}

	below := waiting{Pending: child.Pending, Awaits: child.Awaits}
	if id := address.BareID(child.ID); child.Joined && !slices.Contains(below.Awaits, id) {
		below.Awaits = append(slices.Clip(below.Awaits), id)
	}
	switch {
	case slices.Contains(below.Awaits, x.id):
		x.abandon(s)
		x.settle(s, nil, call.Errorf(call.LoopDetected, "%s > %s waits, by a business key, for the run that called it", x.req.Path, s.Target))
	case !below.equal(s.Below):
		s.Below = below
		x.save(s)
	}
}

// joinTools names the source of an event that a child passed up.
func joinTools(child, below string) string {
	if below == "" {
		return child
	}
	return child + " > " + below
}
