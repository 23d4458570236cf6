package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/wait"
)

// cancelFirmly sends a cancel until it is taken or refused for good, or returns the
// context's error.
func (e *Engine) cancelFirmly(ctx context.Context, ref call.Ref) error {
	for failures := 0; ; failures++ {
		if err := e.cfg.Steps.Cancel(ctx, ref); err == nil || !call.AsError(err).Transient() {
			return nil
		}
		if err := wait.For(ctx, e.cfg.Clock, wait.Backoff(failures, firstBackoff, maxBackoff)); err != nil {
			return err
		}
	}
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
