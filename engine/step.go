package engine

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/engine/internal/script"
	"github.com/meshd/meshd/internal/store"
)

// A stepKind says what a step does.
type stepKind string

const (
	stepCall   stepKind = "call"   // starts a run, here or on a peer, and follows it
	stepSleep  stepKind = "sleep"  // waits for a time
	stepFunc   stepKind = "func"   // calls a Go function
	stepCancel stepKind = "cancel" // delivers a cancel
)

// A step is something that a run's program waits for. Only the run's execution
// touches it.
type step struct {
	n int
	stepState
	turn   int // at which its outcome reached the program; 0 until then
	result json.RawMessage

	spec   script.Step        // as the program asked for it, which a replay repeats
	worker context.CancelFunc // stops the goroutine at work on it, if there is one
	shift  int                // counts its workers, so that a late word from an old one is ignored
	begun  bool               // it may have caused something
	dock   *dock              // of the current attempt at a call
	doubt  bool               // its current attempt may have reached its target
}

// stepState is the part of a step that is stored as JSON.
type stepState struct {
	Kind   stepKind `json:"kind"`
	Target string   `json:"target,omitempty"`

	Attempt  int       `json:"attempt,omitempty"`
	Failures int       `json:"failures,omitempty"` // that used up a retry
	Since    time.Time `json:"since"`              // the attempt was not made before this
	Sent     bool      `json:"sent,omitempty"`     // an unrepeatable attempt has been made

	Child  string      `json:"child,omitempty"`
	Joined bool        `json:"joined,omitempty"`
	Cursor call.Cursor `json:"cursor,omitempty"` // the child's events are copied up to here
	Below  waiting     `json:"below,omitzero"`   // what the child waits for

	Pause  *call.Pause     `json:"pause,omitempty"`
	Asked  int             `json:"asked,omitempty"`
	Answer json.RawMessage `json:"answer,omitempty"`

	Err     *call.Error `json:"error,omitempty"`
	EndedAt time.Time   `json:"endedAt,omitzero"`
}

// waiting is what a run shows of its waits to those who wait for it.
type waiting struct {
	Pending []call.Pause `json:"pending,omitempty"`
	Awaits  []string     `json:"awaits,omitempty"`
}

func (w waiting) equal(other waiting) bool {
	return slices.EqualFunc(w.Pending, other.Pending, samePause) && slices.Equal(w.Awaits, other.Awaits)
}

func samePause(a, b call.Pause) bool { return a.ID == b.ID }

// status returns how the step stands in a run that has the given status.
func (s *step) status(run call.Status) call.Status {
	switch {
	case s.Err != nil:
		return call.Failed
	case s.turn > 0:
		return call.Completed
	case run.Ended():
		return call.Aborted
	case s.Pause != nil || len(s.Below.Pending) > 0:
		return call.Paused
	}
	return call.Running
}

var null = json.RawMessage("null")

func orNull(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return null
	}
	return value
}

// readJournal returns the stored steps of a run by number.
func readJournal(db *store.Reader, run string) (map[int]*step, error) {
	steps, err := store.Collect(db.Query(`SELECT step, coalesce(turn, 0), state, result FROM steps WHERE run_id = ?`, run),
		func(r store.Row) (*step, error) {
			s := new(step)
			return s, r.Scan(&s.n, &s.turn, store.JSON(&s.stepState), (*[]byte)(&s.result))
		})
	if err != nil {
		return nil, fmt.Errorf("read the journal of run %s: %w", run, err)
	}
	journal := make(map[int]*step, len(steps))
	for _, s := range steps {
		journal[s.n] = s
	}
	return journal, nil
}

// writeStep stores a step, unless the journal has its outcome already.
func writeStep(tx *store.Tx, run string, s *step) error {
	n, err := tx.Exec(`
		INSERT INTO steps (run_id, step, turn, state, result) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (run_id, step) DO UPDATE SET turn = excluded.turn, state = excluded.state, result = excluded.result
		WHERE steps.turn IS NULL`,
		run, s.n, sql.NullInt64{Int64: int64(s.turn), Valid: s.turn > 0}, store.JSON(&s.stepState), []byte(s.result))
	if err == nil && n != 1 {
		return fmt.Errorf("step %d has an outcome already", s.n)
	}
	return err
}

func readRequest(db *store.Reader, run string) (req call.Request, program string, err error) {
	var args []byte
	if err := db.Query(`SELECT program, request, args FROM requests WHERE run_id = ?`, run).Scan(&program, store.JSON(&req), &args); err != nil {
		return req, "", fmt.Errorf("read the request of run %s: %w", run, err)
	}
	req.Args = args
	return req, program, nil
}
