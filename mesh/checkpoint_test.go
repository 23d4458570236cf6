package mesh_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/meshd/meshd/call"
)

func TestCheckpointTakesOnlyAnAnswerOfItsKind(t *testing.T) {
	for _, tc := range []struct {
		options, right string
		wrong          []string
	}{
		{`{}`, `false`, []string{`"yes"`, `1`, `null`}},
		{`{ kind: "input" }`, `""`, []string{`true`, `7`, `null`}},
		{`{ kind: "select", choices: ["keep", "refund"] }`, `"keep"`, []string{`"Keep"`, `0`, `["keep"]`}},
		{`{ kind: "input", schema: { type: "object", required: ["n"] } }`, `{"n":9007199254740993}`, []string{`{}`, `"n"`}},
	} {
		t.Run(tc.options, func(t *testing.T) {
			s := newSite(t, map[string]string{"job": `return checkpoint("Well?", ` + tc.options + `);`}).open()
			run := s.await(s.start(request("job", "")), call.Paused)
			for _, wrong := range tc.wrong {
				wantCode(t, s.answer(run, 0, wrong), call.InvalidArgs)
			}
			check(t, s.answer(run, 0, tc.right))
			s.wantResult(run, tc.right)
		})
	}
}

func TestWhoMayAnswer(t *testing.T) {
	user, operator := call.Caller{Client: "ide"}, call.Caller{Client: "ops", Operator: true}
	for _, tc := range []struct {
		ask       string
		by        call.Caller
		fromModel bool
		want      call.Code
	}{
		{"operator", operator, false, ""},
		{"operator", operator, true, call.Forbidden},
		{"operator", user, false, call.Forbidden},
		{"user", operator, false, ""},
		{"user", user, false, ""},
		{"user", user, true, call.Forbidden},
		{"user", call.Caller{Client: "stranger"}, false, call.NotFound},
		{"caller", user, true, ""},
	} {
		t.Run(fmt.Sprint(tc), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t, map[string]string{"job": `return call("asker", args);`, "asker": `return checkpoint("Sure?", args);`}).open()
				req := request("job", fmt.Sprintf(`{"ask": %q}`, tc.ask))
				req.Caller = user
				run := s.await(s.start(req), call.Paused)
				time.Sleep(time.Minute)

				err := s.Answer(t.Context(), call.Ref{ID: run.ID, Caller: tc.by},
					call.Answer{Pause: run.Pending[0].ID, Value: []byte("true"), FromModel: tc.fromModel, By: "somebody else"})
				if tc.want != "" {
					wantCode(t, err, tc.want)
					synctest.Wait()
					s.await(run, call.Paused)
					return
				}
				check(t, err)
				s.wantResult(run, "true")
				if step := s.inspect(s.inspect(run.ID).Steps[0].Run).Steps[0]; step.AnsweredBy != tc.by.Client || !step.AnsweredAt.Equal(time.Now()) {
					t.Errorf("the record says that %q answered at %v", step.AnsweredBy, step.AnsweredAt)
				}
			})
		})
	}
}

func TestSeveralQuestionsWaitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, map[string]string{"job": `
			const order = [];
			await parallel(["a", "b", "c"].map((q) => async () => order.push(q + await checkpoint(q, { kind: "input" }))));
			return order;`}).open()
		run := s.await(s.start(request("job", "")), call.Paused)
		for _, i := range []int{2, 0, 1} {
			check(t, s.answer(run, i, fmt.Sprintf(`"%d"`, i)))
			synctest.Wait()
			s.crash()
		}
		s.wantResult(run, `["c2","a0","b1"]`)
	})
}

func TestFirstAnswerWins(t *testing.T) {
	s := newSite(t, map[string]string{"job": `return checkpoint("Who?", { kind: "input" });`}).open()
	run := s.await(s.start(request("job", "")), call.Paused)
	taken := make(chan string, 8)
	var all sync.WaitGroup
	for i := range cap(taken) {
		all.Go(func() {
			value := fmt.Sprintf(`"%d"`, i)
			if err := s.answer(run, 0, value); err == nil {
				taken <- value
			} else if call.AsError(err).Code != call.KeyConflict {
				t.Errorf("a later answer got %v", err)
			}
		})
	}
	all.Wait()
	if len(taken) != 1 {
		t.Fatalf("%d answers were taken", len(taken))
	}
	s.wantResult(run, <-taken)
}

func TestCheckpointExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, map[string]string{"job": `return checkpoint("Sure?", { timeoutMs: 60_000, ...args }).catch((e) => e.code);`}).open()
		for args, want := range map[string]string{`{"default": false}`: "false", `{}`: `"DEADLINE_EXCEEDED"`} {
			began := time.Now()
			run := s.await(s.start(request("job", args)), call.Paused)
			time.Sleep(30 * time.Second)
			s.crash()
			if s.wantResult(run, want); time.Since(began) != time.Minute {
				t.Errorf("it expired after %v", time.Since(began))
			}
			wantCode(t, s.answer(run, 0, "true"), call.DeadlineExceeded)
		}
	})
}

// The answer passes the check of the time, and its write then races that of the expiry.
func TestAnswerThatRacesTheTimeoutGivesOneOutcome(t *testing.T) {
	clock := clockwork.NewFakeClock()
	s := newSite(t, map[string]string{"job": `return checkpoint("Sure?", { timeoutMs: 1000, default: false });`})
	s.opts.Clock = clock
	s.open()
	for range 30 {
		run := s.await(s.start(request("job", "")), call.Paused)
		var tick sync.WaitGroup
		tick.Go(func() { clock.Advance(time.Second) })
		err := s.answer(run, 0, "true")
		if tick.Wait(); err != nil {
			wantCode(t, err, call.DeadlineExceeded)
		}
		s.wantResult(run, fmt.Sprint(err == nil))
	}
}

func TestAnswerUnderAKeySettlesOneQuestion(t *testing.T) {
	s := newSite(t, map[string]string{"job": `return [await checkpoint("First?"), await checkpoint("Second?")];`}).open()
	run := s.start(request("job", ""))
	for _, a := range []call.Answer{{Key: "m1", Value: []byte("true")}, {Key: "m1", Value: []byte("true")}, {Key: "m2", Value: []byte("false")}} {
		a.Pause = s.await(run, call.Paused).Pending[0].ID
		check(t, s.Answer(t.Context(), call.Ref{ID: run.ID}, a))
	}
	s.wantResult(run, "[true,false]")
}

func TestPausedRunFinishesOnItsOldScript(t *testing.T) {
	for name, change := range map[string]func(file string) error{
		"deleted": os.Remove,
		"changed": func(file string) error {
			return os.WriteFile(file, []byte(`export const meta = { name: "job", description: "New." }; return "new";`), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, map[string]string{"job": `return [await call("count"), await checkpoint("Sure?"), await call("count")];`}, counter("count")).open()
			run := s.await(s.start(request("job", "")), call.Paused)
			check(t, change(filepath.Join(s.cfg.Workflows[0], "job.js")))
			check(t, s.open().answer(run, 0, "true"))
			s.wantResult(run, "[1,true,2]")
		})
	}
}

func TestHeadlessRun(t *testing.T) {
	s := newSite(t, map[string]string{"job": `return call("asker", args);`, "asker": `return checkpoint("Sure?", args);`}).open()
	for args, want := range map[string]call.Status{
		`{"default": true}`:                      call.Completed,
		`{}`:                                     call.Paused,
		`{"default": true, "headless": "pause"}`: call.Paused,
		`{"default": true, "headless": "abort"}`: call.Failed, // its child is aborted
		`{"default": true, "ask": "operator"}`:   call.Paused,
	} {
		s.await(s.start(call.Request{Tool: "job", Args: json.RawMessage(args), Headless: true}), want)
	}
	const catches = `export const meta = { name: "n", description: "d" }; await checkpoint("Sure?", { headless: "abort" }).catch(() => {});`
	s.await(s.start(call.Request{Tool: "file", Script: &call.Script{Text: catches}, Headless: true}), call.Aborted)
}

func TestQuestionThatCannotBeAnsweredIsNotAsked(t *testing.T) {
	s := newSite(t, map[string]string{"job": `return checkpoint("Well?", args);`}).open()
	for _, args := range []string{
		`{"kind": "input", "schema": {"type": "nonsense"}}`,
		`{"kind": "select", "choices": ["` + strings.Repeat("x", 70_000) + `"]}`,
	} {
		s.wantCode(request("job", args), call.ScriptInvalid)
	}
}

func TestJoinerIsNotInvitedToAnswer(t *testing.T) {
	s := newSite(t, map[string]string{`job key: ["id"]`: `return checkpoint("Sure?", { ask: "caller" });`}).open()
	for _, tc := range []struct {
		client string
		want   call.Audience
	}{{"first", call.AskCaller}, {"second", call.AskOperator}, {"first", call.AskCaller}} {
		run, err := s.Call(t.Context(), call.Request{Tool: "job", Args: []byte(`{"id": 1}`), Caller: call.Caller{Client: tc.client}})
		if check(t, err); run.Pending[0].Ask != tc.want {
			t.Errorf("%s sees a question for %s", tc.client, run.Pending[0].Ask)
		}
	}
}
