package script

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"modernc.org/quickjs"

	"github.com/meshd/meshd/call"
)

// A Turn is all that a script did between two waits.
type Turn struct {
	Events []call.Event
	Steps  []Step

	Ended  bool
	Result json.RawMessage // if it ended well
	Err    *call.Error     // if it did not
}

// A Step is something that a script waits for: a call, or else a sleep.
type Step struct {
	N     int // counts from 1, in the order in which the script asked
	Sleep bool

	Address string
	Args    json.RawMessage
	Timeout *time.Duration // the length of a sleep
	Reach   *time.Duration
	Retries int
}

// A command is an entry of the prelude's outbox.
type command struct {
	Op          string `json:"op"`
	Text        string `json:"text"`
	Step        int    `json:"step"`
	TimeoutMs   *int64 `json:"timeoutMs"`
	ReachMs     *int64 `json:"reachMs"`
	Retries     int64  `json:"retries"`
	Code        string `json:"code"`
	Stack       string `json:"stack"`
	OutOfMemory bool   `json:"outOfMemory"`

	value string
}

// commands empties the outbox.
func (in *Instance) commands(ctx context.Context) ([]command, error) {
	var out any
	err := in.within(ctx, time.Now().Add(in.limits.TurnTimeout), func() (err error) {
		out, err = in.collect.Call(quickjs.UndefinedValue)
		return err
	})
	if err != nil {
		return nil, err
	}
	lines, ok := out.(string)
	if !ok {
		return nil, errors.New("the outbox is not text")
	}
	var commands []command
	for lines != "" {
		var c command
		head, rest, _ := strings.Cut(lines, "\n")
		if err := json.Unmarshal([]byte(head), &c); err != nil {
			return nil, err
		}
		c.value, lines, _ = strings.Cut(rest, "\n")
		commands = append(commands, c)
	}
	return commands, nil
}

func (in *Instance) turn(commands []command) Turn {
	var t Turn
	for _, c := range commands {
		switch c.Op {
		case "log", "phase":
			t.Events = append(t.Events, call.Event{Kind: call.EventKind(c.Op), Text: c.Text})
		case "call", "sleep":
			t.Steps = append(t.Steps, Step{
				N: c.Step, Sleep: c.Op == "sleep", Address: c.Text, Args: json.RawMessage(c.value),
				Timeout: milliseconds(c.TimeoutMs), Reach: milliseconds(c.ReachMs), Retries: int(min(c.Retries, maxRetries)),
			})
		case "return":
			t.Ended, t.Result = true, json.RawMessage(c.value)
		case "fail":
			if c.OutOfMemory {
				c.Text = in.outOfMemory()
			}
			code := cmp.Or(call.Code(c.Code), call.ScriptError)
			t.Ended, t.Err = true, call.Errorf(code, "%s: %s", in.script.locate(c.Stack), c.Text)
		}
	}
	return t
}

// maxRetries keeps a count within an int on any machine.
const maxRetries = 1 << 20

func milliseconds(ms *int64) *time.Duration {
	if ms == nil {
		return nil
	}
	return new(time.Duration(*ms) * time.Millisecond)
}
