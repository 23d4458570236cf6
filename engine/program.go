package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/engine/internal/script"
)

// maxOpenSteps bounds the workers of one run. It allows four full fan-outs.
const maxOpenSteps = 16384

// A program decides what a run does next. Given the same inputs in the same order,
// it decides the same.
type program interface {
	Turn(context.Context, script.Input) (script.Turn, error)
	Close()
}

// oneStep is the program of a run that is no script: it asks for one step and
// ends as that does.
type oneStep struct{ address string }

func (p oneStep) Turn(_ context.Context, in script.Input) (script.Turn, error) {
	if in.Step == 0 {
		return script.Turn{Steps: []script.Step{{N: 1, Address: p.address, Args: in.Value}}}, nil
	}
	return script.Turn{Ended: true, Result: in.Value, Err: in.Err}, nil
}

func (oneStep) Close() {}

func (x *execution) newProgram() (program, error) {
	if x.tool.script == nil {
		return oneStep{x.req.Tool}, nil
	}
	instance, err := x.e.runtimes.Instantiate(x.tool.script, script.Context{
		RunID: x.id, Caller: x.req.Caller.String(), Tenant: x.req.Caller.Tenant, Hops: x.req.Path.Hops(),
		ThreadID: x.req.Context.ThreadID, OwnerID: x.req.Context.OwnerID, Attributes: x.req.Context.Attributes,
	}, x.e.cfg.Scripts)
	if err != nil {
		return nil, err
	}
	return instance, nil
}

// replay starts the program and gives it the journal's outcomes in the order in
// which it first got them. The journal of a new run is nil.
func (x *execution) replay(journal map[int]*step) (err error) {
	if x.program, err = x.newProgram(); err != nil {
		return err
	}
	done := slices.DeleteFunc(slices.Collect(maps.Values(journal)), func(s *step) bool { return s.turn == 0 })
	slices.SortFunc(done, func(a, b *step) int { return cmp.Compare(a.turn, b.turn) })

	x.play(script.Input{At: x.createdAt, Value: x.req.Args, Replay: x.turns > 0}, journal)
	for _, s := range done {
		if x.end != nil || x.err != nil {
			break
		}
		if x.open[s.n] == nil {
			x.diverge(s.n)
			break
		}
		delete(x.open, s.n)
		x.play(script.Input{Step: s.n, At: s.EndedAt, Value: s.result, Err: s.Err, Replay: true}, journal)
	}
	return x.err
}

// settle gives the program the outcome of a step.
func (x *execution) settle(s *step, result json.RawMessage, failure *call.Error) {
	if x.end != nil || x.err != nil {
		return
	}
	x.interrupt(s)
	delete(x.open, s.n)
	s.turn, s.result, s.Err, s.EndedAt, s.Below = x.turns, result, failure, x.e.now(), waiting{}
	x.crashes = 0
	x.save(s)
	x.play(script.Input{Step: s.n, At: s.EndedAt, Value: result, Err: failure}, nil)
	if x.tool.script == nil {
		s.result = nil // it is the run's result, and nothing will replay it
	}
}

// play runs one turn of the program. While the run is being brought back, journal
// holds what is known of the steps that the turn asks for.
func (x *execution) play(in script.Input, journal map[int]*step) {
	turn, err := x.program.Turn(x.e.ctx, in)
	if err != nil {
		x.err = err
		return
	}
	if !in.Replay {
		x.turns++
		x.log(turn.Events...)
	}
	for _, spec := range turn.Steps {
		x.openStep(spec, in.At, journal)
	}
	switch {
	case turn.Ended:
		// Not after the commit: by then its memory has left the processor's cache.
		x.program.Close()
		x.program = nil
		x.finish(turn.Result, turn.Err)
	case len(x.open) == 0:
		x.finish(nil, call.Errorf(call.ScriptError, "%s: the script waits for a promise that nothing will settle; await only what call() and sleep() lead to", x.tool.script.File))
	case len(x.open) > maxOpenSteps:
		x.finish(nil, call.Errorf(call.TooLarge, "%s: over %d steps are under way at once; work in batches", x.tool.script.File, maxOpenSteps))
	}
}

func (x *execution) openStep(spec script.Step, at time.Time, journal map[int]*step) {
	kind := stepCall
	switch {
	case spec.Kind == script.Sleep:
		kind = stepSleep
	case x.tool.program == programCancel:
		kind = stepCancel
	case x.tool.script == nil:
		kind = stepFunc
	}
	s := journal[spec.N]
	if s == nil {
		// No attempt can precede the turn that asks for it, so that turn's time,
		// which the journal holds, serves as the time of the first try.
		s = &step{n: spec.N, stepState: stepState{Kind: kind, Target: spec.Address, Since: at}}
	}
	if s.Kind != kind || s.Target != spec.Address {
		x.diverge(spec.N)
	}
	s.spec = spec
	s.begun = journal != nil // an earlier owner may have begun it
	s.doubt = s.begun
	x.open[s.n] = s
	x.next.ready = append(x.next.ready, s)
}

func (x *execution) diverge(n int) {
	x.effects = true
	x.finish(nil, call.Errorf(call.ScriptError, "on replay, step %d of %s is not the one in its journal; the script depends on something that changed, such as the time zone", n, x.req.Tool))
}

// retry gives a step a new attempt, and so a new key, no sooner than at.
func (x *execution) retry(s *step, at time.Time) {
	x.interrupt(s)
	s.Attempt++
	s.Since, s.Sent, s.doubt, s.dock = at, false, false, nil
	s.Child, s.Joined, s.Cursor, s.Below = "", false, 0, waiting{}
	x.save(s)
	x.next.ready = append(x.next.ready, s)
}

// dispatch begins the steps whose causes have been committed.
func (x *execution) dispatch() {
	ready := x.next.ready
	x.next.ready = nil
	for _, s := range ready {
		if x.open[s.n] != s || s.Pause != nil || s.worker != nil {
			continue
		}
		switch s.Kind {
		case stepCall:
			x.makeCall(s)
		case stepFunc:
			x.attempt(s)
		case stepCancel:
			x.deliverCancel(s)
		case stepSleep: // tick ends it
		}
	}
}

// openSteps returns the open steps in the order in which they were asked for.
func (x *execution) openSteps() []*step {
	return slices.SortedFunc(maps.Values(x.open), func(a, b *step) int { return cmp.Compare(a.n, b.n) })
}
