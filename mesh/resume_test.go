package mesh_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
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

func TestFailedChoreCanBeResumed(t *testing.T) {
	a := newSite(t, map[string]string{"job": `return call("b/ask");`})
	b := newSite(t, map[string]string{"ask": `return checkpoint("Go?");`})
	link(t, a, b)
	b.open()
	run := a.await(a.start(request("job", "")), call.Paused)
	b.cfg.Peers["a"] = configs.Peer{Keys: b.cfg.Peers["a"].Keys, Allow: []string{"other"}}
	b.open()
	check(t, a.Cancel(t.Context(), call.Ref{ID: run.ID}))
	a.await(run, call.Aborted)
	page, err := a.List(t.Context(), call.Query{})
	check(t, err)
	for _, chore := range page.Runs {
		if chore.Tool == "meshd/cancel" {
			a.await(chore, call.Failed)
			check(t, a.resume(chore))
			a.await(chore, call.Failed)
			return
		}
	}
	t.Fatal("no chore is listed")
}

func TestResumeOfChildThenParentDoesTheWorkOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		s := newSite(t, map[string]string{"job": `await call("pay");`}, l.flaky("pay")).open()
		run := s.wantCode(request("job", ""), call.ToolError)
		l.mend()
		child := s.runs("pay")[0]
		check(t, s.resume(child))
		s.await(child, call.Completed)
		check(t, s.resume(run))
		if s.await(run, call.Completed); l.String() != "pay" {
			t.Errorf("the effects are %q", l)
		}
	})
}

func TestRefusedResumeDoesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		s := newSite(t, map[string]string{
			`job key: ["id"]`: `await call("child");`,
			"child":           `await call("note"); await call("pay");`,
		}, l.effect("note"), l.flaky("pay")).open()
		first := s.wantCode(request("job", `{"id": 1}`), call.ToolError)
		l.mend()
		_, err := s.operate(address.Release, first.ID)
		check(t, err)
		s.want(request("job", `{"id": 1}`), "null")
		wantCode(t, s.resume(first), call.KeyConflict)
		if s.after(time.Minute, first); l.String() != "note note pay" {
			t.Errorf("the effects are %q", l)
		}
	})
}

func TestResumedRunThatEndsEarlierEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		s := newSite(t, map[string]string{
			"job": `
				const main = call("flaky"), backup = call("nap", { ms: 2000 }), audit = call("nap", { ms: 3000 });
				try { return await Promise.race([main, backup]); } catch (e) { await Promise.allSettled([backup, audit]); throw e; }`,
			"nap": `await sleep(args.ms); return 1;`,
		}, l.flaky("flaky")).open()
		run := s.wantCode(request("job", ""), call.ToolError)
		l.mend()
		check(t, s.resume(run))
		if run = s.after(time.Minute, run); run.Status != call.Completed {
			t.Errorf("the run is %s: %v %v", run.Status, run.Error, run.Pending)
		}
	})
}

func TestResumeThatWouldRetryNothingIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		s := newSite(t, map[string]string{"job": `const paid = call("pay"); await sleep(2000); await call("note"); await paid;`},
			l.effect("note"), l.flaky("pay")).open()
		run := s.wantCode(request("job", ""), call.ToolError)
		wantCode(t, s.resume(run), call.InvalidArgs)
	})
}

func TestResumeAsksAgainWhatNobodyCouldAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		s := newSite(t, map[string]string{"job": `
			const [go] = await Promise.all([checkpoint("Pay?", { timeoutMs: 3_600_000, default: true }), call("flaky")]);
			if (go) await call("pay");`}, l.effect("pay"), l.flaky("flaky")).open()
		run := s.await(s.start(request("job", "")), call.Failed)
		l.mend()
		s.after(2*time.Hour, run)
		check(t, s.resume(run))
		if run = s.after(time.Minute, run); run.Status != call.Paused {
			t.Errorf("the run is %s, with the effects %q, though its question was open for one second of its hour", run.Status, l)
		}
	})
}

func TestResumeWritesNoLineTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, map[string]string{"job": `log("once"); await sleep(60_000);`}).open()
		req := request("job", "")
		req.Deadline = time.Now().Add(time.Second)
		run := s.wantCode(req, call.DeadlineExceeded)
		check(t, s.resume(run))
		if got := s.log(s.await(run, call.Completed)); got != "once" {
			t.Errorf("the log is %q", got)
		}
	})
}

func TestResumeKeepsTheResultOfAFunc(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := counter("count")
		f.OutputSchema = []byte(`{"type": "string"}`)
		s := newSite(t, nil, f).open()
		run := s.wantCode(request("count", ""), call.ToolError)
		s.opts.Funcs[0].OutputSchema = nil
		s.open()
		check(t, s.resume(run))
		if run = s.after(time.Minute, run); string(run.Result) != "1" {
			t.Errorf("the run is %s: %v", run.Status, run.Error)
		}
	})
}

func TestResumedCallKeepsItsReach(t *testing.T) {
	a := newSite(t, map[string]string{"job": `await call("b/count", {}, { reachMs: 50 });`})
	link(t, a, newSite(t, nil))
	run := a.wantCode(request("job", ""), call.Unavailable)
	check(t, a.resume(run))
	a.await(run, call.Failed)
}

func TestChildOfAnUndoneRunCannotBeResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		s := newSite(t, map[string]string{
			"job":   `await call("charge", {}, { undo: () => call("refund") }); await call("child");`,
			"child": `await sleep(10_000); await call("ship");`,
		}, l.effect("charge"), l.effect("refund"), l.effect("ship")).open()
		run := s.after(time.Second, s.start(request("job", "")))
		check(t, s.Cancel(t.Context(), call.Ref{ID: run.ID}))
		s.await(run, call.Aborted)
		wantCode(t, s.resume(s.runs("child")[0]), call.InvalidArgs)
		if s.after(time.Minute, run); l.String() != "charge refund" {
			t.Errorf("the effects are %q", l)
		}
	})
}
