package engine

import (
	"cmp"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/meshd/meshd/call"
)

const (
	// minLinger is the longest wait that a run sits out in memory. For a longer
	// one it is set aside: it holds nothing but its rows until it is woken.
	minLinger = 5 * time.Second
	// lingerPerReplay makes a run with a long journal stay for longer, so that
	// replaying it takes at most a thousandth of its time.
	lingerPerReplay = 1000

	// A run that was set aside looks at its calls after half the time that they
	// have taken so far, in case a notice was lost.
	minPoll, maxPoll = 2 * minLinger, time.Hour
	// No notice will come from a target that has not been reached.
	maxUnreachedPoll = time.Minute

	// timeoutGrace is how long after a call's deadline its caller still waits for
	// the callee's own word, which may be that it succeeded in time.
	timeoutGrace = time.Second
)

// due returns when a step runs out of time, or the zero time for never.
func (x *execution) due(s *step) time.Time {
	switch {
	case s.spec.Timeout == nil || s.Pause != nil:
		return time.Time{}
	case s.Kind == stepSleep:
		return s.Since.Add(*s.spec.Timeout)
	}
	deadline := s.Since.Add(*s.spec.Timeout)
	if deadline.Before(x.ownedAt) {
		deadline = x.ownedAt
	}
	return deadline.Add(timeoutGrace)
}

// overdue returns the steps whose time has come, earliest first.
func (x *execution) overdue(now time.Time) []*step {
	var steps []*step
	for _, s := range x.open {
		if due := x.due(s); !due.IsZero() && !due.After(now) {
			steps = append(steps, s)
		}
	}
	slices.SortFunc(steps, func(a, b *step) int { return cmp.Or(x.due(a).Compare(x.due(b)), cmp.Compare(a.n, b.n)) })
	return steps
}

func (x *execution) expire(s *step) {
	switch {
	case x.end != nil:
	case s.Kind == stepSleep:
		x.settle(s, null, nil)
	default:
		x.abandon(s)
		x.settle(s, nil, call.Errorf(call.DeadlineExceeded, "%s gave no outcome within %s, and is being cancelled", s.Target, *s.spec.Timeout))
	}
}

// plan returns when the run must next be looked at, which may be never, and
// whether to set it aside until then.
func (x *execution) plan(now time.Time) (alarm time.Time, aside bool) {
	if x.halt == nil {
		alarm = x.req.Deadline
	}
	var poll time.Time
	var pinned bool
	for _, s := range x.open {
		alarm = earliest(alarm, x.due(s))
		switch {
		case s.Kind == stepSleep || s.Pause != nil:
		case s.Kind == stepFunc && s.worker != nil:
			pinned = true
		case s.Kind == stepCall && !s.doubt && !x.draining:
			pinned = true // only this execution knows that nothing has been sent
		case s.Child == "":
			poll = earliest(poll, now.Add(min(max(now.Sub(s.Since)/2, minPoll), maxUnreachedPoll)))
		default:
			poll = earliest(poll, now.Add(min(max(now.Sub(s.Since)/2, minPoll), maxPoll)))
		}
	}

	soon := !alarm.IsZero() && alarm.Sub(now) <= x.linger
	if quietAt := x.activeAt.Add(x.linger); !poll.IsZero() && now.Before(quietAt) {
		alarm, soon = earliest(alarm, quietAt), true
	}
	if !soon && !pinned {
		return earliest(alarm, poll), true
	}
	if x.crashes > 0 {
		alarm = earliest(alarm, x.probationEnd())
	}
	return alarm, false
}

// setAside stores all that the execution knows, and when the run is next due. The
// execution must end afterwards.
func (x *execution) setAside(until time.Time) error {
	for _, s := range x.open {
		if !s.doubt && s.Pause == nil {
			s.Sent = false // the intent was stored, but the attempt was not made
		}
		x.save(s)
	}
	x.crashes = 0
	err := x.write(sql.NullInt64{Int64: until.UnixMilli(), Valid: !until.IsZero()}, true)
	if err == nil || errors.Is(err, errLostRun) {
		return errNothingToDo // whoever signalled the run also wakes it
	}
	return err
}
