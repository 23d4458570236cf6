package mesh_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/address"
)

func (s *site) resume(run call.Run) error {
	_, err := s.operate(address.Resume, run.ID)
	return err
}

func TestResumeRepeatsOnlyWhatFailed(t *testing.T) {
	for name, body := range map[string]string{
		"a step":                       `await call("book", "a"); await call("book", "x");`,
		"one of several":               `await Promise.all([call("book", "a"), sleep(10).then(() => call("book", "x"))]);`,
		"a child that is half done":    `await call("child");`,
		"a sibling that was cancelled": `await Promise.all([call("waiter"), sleep(10).then(() => call("book", "x"))]);`,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var l ledger
				s := newSite(t, map[string]string{
					"job":    `log("once");` + body + `return call("book", "z");`,
					"child":  `await call("book", "a"); await call("book", "x");`,
					"waiter": `await call("book", "a"); await sleep(1000);`,
				}, l.tool()).open()
				l.refuse("x")
				req := call.Request{Tool: "job", Key: "k"}
				run := s.wantCode(req, call.ToolError)
				check(t, s.resume(run))
				s.await(run, call.Failed)

				l.refuse("")
				check(t, s.open().resume(run))
				s.want(req, `"z"`) // its key still leads to it
				l.want(t, "a x z")
				if log := s.log(run); log != "once" {
					t.Errorf("the log is %q", log)
				}
			})
		})
	}
}

func TestResumeKeepsAFailureThatTheScriptActedOn(t *testing.T) {
	var l ledger
	s := newSite(t, map[string]string{"job": `await call("book", "x").catch(() => call("book", "instead")); await call("book", "x");`}, l.tool()).open()
	l.refuse("x")
	run := s.wantCode(request("job", ""), call.ToolError)
	l.refuse("")
	check(t, s.resume(run))
	s.await(run, call.Completed)
	l.want(t, "instead x")
}

func TestResumeLiftsTheDeadlineAndAsksAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		s := newSite(t, map[string]string{
			"job":   `await call("book", "a"); return [await call("asker"), await checkpoint("Last?", { timeoutMs: 1000 })];`,
			"asker": `await call("book", "b"); return checkpoint("Sure?");`,
		}, l.tool()).open()
		req := request("job", "")
		req.Deadline = time.Now().Add(time.Minute)
		run := s.await(s.start(req), call.Failed)
		synctest.Wait()

		check(t, s.resume(run))
		check(t, s.answer(s.await(run, call.Paused), 0, "true"))
		s.await(run, call.Failed) // the last question expires
		check(t, s.resume(run))
		check(t, s.answer(s.await(run, call.Paused), 0, "false"))
		s.wantResult(run, "[true,false]")
		l.want(t, "a b")
	})
}

func TestResumeAnswersNoQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, map[string]string{"job": `return checkpoint("Sure?", { default: true });`}).open()
		run := s.await(s.start(request("job", "")), call.Paused)
		check(t, s.resume(run))
		synctest.Wait()
		s.await(run, call.Paused)

		check(t, s.Cancel(t.Context(), call.Ref{ID: run.ID}))
		wantCode(t, s.resume(s.await(run, call.Aborted)), call.InvalidArgs)
	})
}

func TestResumeYieldsToARunThatTookItsKey(t *testing.T) {
	var l ledger
	s := newSite(t, map[string]string{`job key: ["id"]`: `return call("book", args.id);`}, l.tool()).open()
	l.refuse("x")
	req := request("job", `{"id": "x"}`)
	first := s.wantCode(req, call.ToolError)
	l.refuse("")
	s.want(req, `"x"`)
	wantCode(t, s.resume(first), call.KeyConflict)
	l.want(t, "x")
}
