package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/store"
)

// A verdict is the answer to a pause of kind [call.Settle].
type verdict struct {
	Outcome string          `json:"outcome"`
	Result  json.RawMessage `json:"result"`
}

const verdicts = `{"outcome": "happened", "result": ...}, {"outcome": "retry"} or {"outcome": "fail"}`

// Answer implements [call.Service]. A question from a run below this one is
// passed down to it.
func (e *Engine) Answer(ctx context.Context, ref call.Ref, a call.Answer) error {
	pause, answer := a.Pause, a.Value
	db := e.cfg.Store.Read()
	run, who, err := find(db, ref)
	if err != nil {
		return e.readError(err)
	}
	if who != owner {
		return call.Errorf(call.Forbidden, "another caller started this run; you joined it and may only watch")
	}

	i := slices.IndexFunc(run.Pending, func(p call.Pause) bool { return p.ID == pause })
	switch {
	case i < 0:
		answers, err := readAnswers(db, run.ID)
		if err != nil {
			return e.readError(err)
		}
		if _, repeated := answers[pause]; !repeated {
			return call.Errorf(call.NotFound, "this run is not waiting for an answer to %.200q; look at its pending questions", pause)
		}
		return nil
	case strings.HasPrefix(pause, run.ID):
		err = checkAnswer(run.Pending[i], ref.Caller, answer)
	default:
		err = e.passAnswer(ctx, ref, pause, answer)
	}
	if err != nil {
		return err
	}

	if err := e.cfg.Store.Write(func(tx *store.Tx) error {
		if _, err := tx.Exec(`INSERT INTO answers (run_id, pause, caller, at, answer) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
			run.ID, pause, ref.Caller.String(), e.now().UnixMilli(), []byte(answer)); err != nil {
			return err
		}
		return signal(tx, run.ID)
	}); err != nil {
		return e.writeError(err)
	}
	e.Wake(run.ID)
	return nil
}

func checkAnswer(p call.Pause, by call.Caller, answer json.RawMessage) error {
	if p.Ask == call.AskOperator && !by.Operator {
		return call.Errorf(call.Forbidden, "only an operator of the node that asks may answer this question")
	}
	var yes *bool
	var v verdict
	switch {
	case p.Kind == call.Confirm && (json.Unmarshal(answer, &yes) != nil || yes == nil):
		return call.Errorf(call.InvalidArgs, "answer this question with true or false")
	case p.Kind == call.Settle && (json.Unmarshal(answer, &v) != nil || !slices.Contains([]string{"happened", "retry", "fail"}, v.Outcome)):
		return call.Errorf(call.InvalidArgs, "answer this question with %s", verdicts)
	}
	return nil
}

// passAnswer hands an answer to the child that asked, in the name of the run's
// caller, whose child it is.
func (e *Engine) passAnswer(ctx context.Context, ref call.Ref, pause string, answer json.RawMessage) error {
	db := e.cfg.Store.Read()
	req, _, err := readRequest(db, ref.ID)
	if err != nil {
		return e.readError(err)
	}
	journal, err := readJournal(db, ref.ID)
	if err != nil {
		return e.readError(err)
	}
	req.Caller.Operator = ref.Caller.Operator
	for _, s := range journal {
		if slices.ContainsFunc(s.Below.Pending, func(p call.Pause) bool { return p.ID == pause }) {
			return e.cfg.Steps.Answer(ctx, call.Ref{ID: s.Child, Caller: req.Caller}, call.Answer{Pause: pause, Value: answer})
		}
	}
	return nil // it was answered below a moment ago
}

func readAnswers(db *store.Reader, run string) (map[string]json.RawMessage, error) {
	answers := map[string]json.RawMessage{}
	_, err := store.Collect(db.Query(`SELECT pause, answer FROM answers WHERE run_id = ?`, run), func(r store.Row) (pause string, err error) {
		var answer []byte
		err = r.Scan(&pause, &answer)
		answers[pause] = answer
		return pause, err
	})
	return answers, err
}

// ask makes a step wait for an answer.
func (x *execution) ask(s *step, p call.Pause) {
	s.Asked++
	p.ID, p.Text = fmt.Sprintf("%s-%d-%d", x.id, s.n, s.Asked), clip(p.Text)
	s.Pause, s.Below = &p, waiting{}
	x.interrupt(s)
	x.save(s)
}

// askWhatHappened pauses a step whose outcome nobody here can know.
func (x *execution) askWhatHappened(s *step, why string) {
	x.ask(s, call.Pause{
		Kind: call.Settle, Ask: call.AskOperator, Code: call.OutcomeUnknown,
		Text: fmt.Sprintf("The call of %s with the key %s may or may not have happened: %s. Find out, and answer %s.", s.Target, x.keyOf(s), why, verdicts),
	})
}

// answered moves a step on from its pause. checkAnswer has passed the answer.
func (x *execution) answered(s *step, answer json.RawMessage) {
	kind := s.Pause.Kind
	s.Pause = nil
	if kind != call.Settle {
		s.Answer = answer
		x.retry(s, x.e.now())
		return
	}
	var v verdict
	_ = json.Unmarshal(answer, &v) // the zero verdict fails the step
	switch v.Outcome {
	case "retry":
		x.retry(s, x.e.now())
	case "happened":
		x.effects = true
		x.settle(s, orNull(v.Result), nil)
	default:
		x.effects = true
		x.settle(s, nil, call.Errorf(call.OutcomeUnknown, "the call of %s may or may not have happened, and an operator gave it up", s.Target))
	}
}
