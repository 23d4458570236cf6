package script

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"modernc.org/quickjs"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
	"github.com/meshd/meshd/internal/jsonvalue"
)

// replaySlack multiplies the time limit of a turn that has been completed once
// already. A node that is busy recovering must not fail it for being slow.
const replaySlack = 10

// A Context is the global of that name.
type Context struct {
	RunID      string          `json:"runId"`
	Caller     string          `json:"caller"`
	Tenant     string          `json:"tenant"`
	ThreadID   string          `json:"threadId,omitempty"`
	OwnerID    string          `json:"ownerId,omitempty"`
	Hops       int             `json:"hops"`
	Attributes json.RawMessage `json:"attributes"`
}

// An Input is what starts a turn: the outcome of a step, or, as step 0, the
// run's args.
type Input struct {
	Step   int
	At     time.Time // what now() gives during the turn
	Value  json.RawMessage
	Err    *call.Error
	Replay bool // the turn has been completed before
}

// An Instance is a script at work on one run. It is not safe for concurrent use.
type Instance struct {
	script  *Script
	limits  configs.Scripts
	context Context

	vm                     *quickjs.VM
	start, resume, collect quickjs.Value
}

// Instantiate returns an instance that has run no code of the script yet. The
// caller must close it.
func (s *Script) Instantiate(c Context, limits configs.Scripts) (*Instance, error) {
	vm, err := quickjs.NewVM()
	if err != nil {
		return nil, fmt.Errorf("start a JavaScript runtime: %w", err)
	}
	vm.SetMemoryLimit(uintptr(limits.MemoryMB) << 20)
	u := quickjs.UndefinedValue
	in := &Instance{script: s, limits: limits, context: c, vm: vm, start: u, resume: u, collect: u}
	if err := in.loadPrelude(); err != nil {
		in.Close()
		return nil, fmt.Errorf("load the globals of a script: %w", err)
	}
	return in, nil
}

func (in *Instance) loadPrelude() error {
	code, err := preludeCode()
	if err != nil {
		return err
	}
	exports, err := in.vm.EvalBytecodeValue(code)
	if err != nil {
		return err
	}
	defer exports.Free()
	for name, fn := range map[string]*quickjs.Value{"start": &in.start, "resume": &in.resume, "collect": &in.collect} {
		atom, err := in.vm.NewAtom(name)
		if err != nil {
			return err
		}
		value, err := exports.GetPropertyValue(atom)
		if err != nil {
			return err
		}
		*fn = value
	}
	return nil
}

// Close frees the runtime, whose memory lies outside the Go heap.
func (in *Instance) Close() {
	for _, fn := range []*quickjs.Value{&in.start, &in.resume, &in.collect} {
		if !fn.IsUndefined() {
			fn.Free()
		}
	}
	in.vm.Close()
}

// Turn gives the script an input and runs it until it waits again or ends. A
// script that throws or passes a limit ends with a failure in the Turn. The
// error is the context's, after which the instance can only be closed.
func (in *Instance) Turn(ctx context.Context, input Input) (Turn, error) {
	limit := in.limits.TurnTimeout
	if input.Replay {
		limit *= replaySlack
	}
	deadline := time.Now().Add(limit) // of work, so not on the node's clock

	err := in.within(ctx, deadline, func() error { return in.feed(input) })
	// The library returns after a number of jobs, even if more are queued.
	for jobs := 1; err == nil && jobs > 0; {
		err = in.within(ctx, deadline, func() (err error) {
			jobs, err = in.vm.ExecutePendingJobs()
			return err
		})
	}
	switch {
	case ctx.Err() != nil:
		return Turn{}, ctx.Err()
	case !time.Now().Before(deadline):
		// Whatever the script made of the interrupt: an async caller can catch it.
		return in.stopped(ctx, err, fmt.Sprintf("the script computed for %s without waiting; look for an endless loop or a slow regular expression, or raise scripts.turnTimeout", limit)), nil
	case err != nil:
		// The prelude catches all that it has the memory to catch.
		return in.stopped(ctx, err, in.outOfMemory()), nil
	}

	commands, err := in.commands(ctx)
	switch {
	case ctx.Err() != nil:
		return Turn{}, ctx.Err()
	case err != nil:
		return in.stopped(ctx, err, in.outOfMemory()), nil
	}
	return in.turn(commands), nil
}

// within runs JavaScript that must stop at the deadline, or when ctx ends.
func (in *Instance) within(ctx context.Context, deadline time.Time, run func() error) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := ctx.Err(); err != nil {
		return err
	}
	returned := make(chan struct{})
	stop := context.AfterFunc(ctx, func() { in.halt(returned) })
	defer func() {
		if !stop() {
			returned <- struct{}{}
			in.vm.SetMaxStackSize(defaultStack)
		}
	}()
	return run()
}

const (
	// haltPause leaves time for a plain interrupt to work, which keeps the line.
	haltPause = 20 * time.Millisecond

	// Limits on the depth of calls, as SetMaxStackSize takes them.
	defaultStack, noStack = 0, 1
)

// halt stops the JavaScript that another goroutine is running, and leaves the
// runtime alone once it has received from returned.
//
// An interrupt is not enough. An async function turns it into a rejected promise,
// so a loop that calls one without waiting, such as for (;;) call(...), goes on.
// With no stack only the loop's own code runs, and the interrupt can land there.
// QuickJS looks for one at every 10000th jump or call, which may be the same
// place in each round, so the stack comes back now and then to shift that place.
func (in *Instance) halt(returned <-chan struct{}) {
	try := func(stack uintptr, d time.Duration) (stopped bool) {
		in.vm.SetMaxStackSize(stack) // stores one word, which QuickJS only reads
		in.vm.Interrupt()            // each time, since entering JavaScript clears it
		select {
		case <-returned:
			return true
		case <-time.After(d):
			return false
		}
	}
	for d := haltPause; !try(defaultStack, haltPause) && !try(noStack, d); {
		d += haltPause
	}
}

func (in *Instance) feed(input Input) error {
	this, at := quickjs.UndefinedValue, float64(input.At.UnixMilli())
	switch {
	case input.Step == 0:
		return in.begin(at, input.Value)
	case input.Err != nil:
		_, err := in.resume.Call(this, input.Step, at, string(input.Err.Code), input.Err.Message)
		return err
	}
	_, err := in.resume.Call(this, input.Step, at, "", string(input.Value))
	return err
}

func (in *Instance) begin(at float64, args json.RawMessage) error {
	if in.context.Attributes == nil {
		in.context.Attributes = json.RawMessage("{}")
	}
	global, err := jsonvalue.Marshal(in.context)
	if err != nil {
		return err
	}
	main, err := in.vm.EvalBytecodeValue(in.script.code)
	if err != nil {
		return err
	}
	defer main.Free()
	seed := sha256.Sum256([]byte(in.context.RunID))
	_, err = in.start.Call(quickjs.UndefinedValue, main, at, string(args), string(global), "0x"+hex.EncodeToString(seed[:8]))
	return err
}

func (in *Instance) outOfMemory() string {
	return fmt.Sprintf("the script ran out of its %d MB of memory; hold less data at once, or raise scripts.memoryMb", in.limits.MemoryMB)
}

// The allowance for finding out where a script was when it passed a limit.
const (
	inquestTime   = 100 * time.Millisecond
	inquestMemory = 1 << 20
)

// stopped returns the last turn of a script that passed a limit. The exception
// that stopped it holds the line, and has usually become a rejected promise that
// needs a few more jobs to reach the outbox.
func (in *Instance) stopped(ctx context.Context, cause error, message string) Turn {
	var stack string
	if thrown, ok := errors.AsType[*quickjs.Error](cause); ok {
		stack = thrown.Stack
	}
	in.vm.SetMemoryLimit(uintptr(in.limits.MemoryMB)<<20 + inquestMemory)
	// Errors here only cost the line number.
	_ = in.within(ctx, time.Now().Add(inquestTime), func() error {
		_, err := in.vm.ExecutePendingJobs()
		return err
	})
	commands, _ := in.commands(ctx)

	turn := in.turn(commands)
	for _, c := range commands {
		if c.Op == "fail" {
			stack = c.Stack
		}
	}
	return Turn{Events: turn.Events, Ended: true, Err: call.Errorf(call.ScriptError, "%s: %s", in.script.locate(stack), message)}
}
