package mesh_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/address"
)

const undoable = `
	const undo = (entry) => call("book", "-" + entry);
	const book = (entry) => call("book", entry, { undo });
`

func TestEveryEndingButSuccessUndoes(t *testing.T) {
	for ending, code := range map[string]call.Code{
		`throw new Error("no");`:                                call.ScriptError,
		`await call("missing");`:                                call.NotFound,
		`await sleep(1e9);`:                                     call.DeadlineExceeded,
		`await new Promise(() => {});`:                          call.ScriptError,
		`return JSON.parse("[".repeat(201) + "]".repeat(201));`: call.TooLarge,
		`return 1;`:                        call.ScriptError, // it misses the output schema
		`(function down() { down(); })();`: call.ScriptError,
		`for (const a = []; ; ) a.push(new ArrayBuffer(8 << 20));`: call.ScriptError,
	} {
		t.Run(ending, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var l ledger
				s := newSite(t, map[string]string{`job key: ["id"], output: { type: "string" }`: undoable + `
					await book("a"); await book("b"); await book("c");` + ending}, l.tool())
				s.cfg.Scripts.TurnTimeout = time.Hour
				s.open()
				req := request("job", `{"id": 1}`)
				req.Deadline = time.Now().Add(time.Minute)
				run := s.wantCode(req, code)
				l.want(t, "a b c -c -b -a")
				if req.Deadline = (time.Time{}); s.start(req).ID == run.ID {
					t.Error("the business key is kept, though all was undone")
				}
			})
		})
	}
}

func TestUndoRunsInTheOrderOfSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		s := newSite(t, map[string]string{
			"job":  undoable + `await Promise.all([call("slow", "a", { undo }), book("b"), book("x").catch(() => {})]); await checkpoint("Go on?");`,
			"slow": `await sleep(1000); return call("book", args);`,
		}, l.tool()).open()
		l.refuse("x")
		run := s.await(s.start(request("job", "")), call.Paused)
		check(t, s.Cancel(t.Context(), call.Ref{ID: run.ID}))
		s.await(run, call.Aborted)
		l.want(t, "b a -a -b")
	})
}

func TestFailedUndoIsRecordedAndTheRestRun(t *testing.T) {
	var l ledger
	s := newSite(t, map[string]string{`job key: ["id"]`: undoable + `
		await book("a");
		await call("book", "b", { undo: () => { throw new Error("cannot"); } });
		await book("c");
		await call("book", "d", { undo: () => { for (;;); } });
		throw new Error("no");`}, l.tool())
	s.cfg.Scripts.TurnTimeout = time.Second
	l.refuse("-c")
	run := s.open().wantCode(request("job", `{"id": 1}`), call.ScriptError)
	l.want(t, "a b c d -a")

	var undos []call.Status
	for _, step := range s.inspect(run.ID).Steps {
		if step.Kind == "undo" {
			undos = append(undos, step.Status)
		}
	}
	if fmt.Sprint(undos) != "[failed failed failed completed]" || !strings.Contains(run.Error.Message, "not all was undone") {
		t.Errorf("the undos are %s, and the error is %q", undos, run.Error)
	}
	if s.start(request("job", `{"id": 1}`)).ID != run.ID {
		t.Error("the business key is free, though work is left done")
	}
	_, err := s.operate(address.Resume, run.ID)
	wantCode(t, err, call.InvalidArgs)
}

func TestStepThatSucceedsAsItIsCancelledIsUndone(t *testing.T) {
	for name, body := range map[string]string{
		"with its run":   `await call("stubborn", {}, { undo });`,
		"by its timeout": `await call("stubborn", {}, { undo, timeoutMs: 1000 }).catch(() => {}); await sleep(1e9);`,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var l ledger
				s := newSite(t, map[string]string{"job": undoable + `await book("a");` + body}, l.tool(),
					function("stubborn", func(ctx context.Context, _ call.Request) (string, error) {
						<-ctx.Done()
						time.Sleep(time.Minute)
						return `"late"`, nil
					})).open()
				run := s.start(request("job", ""))
				time.Sleep(10 * time.Second)
				check(t, s.Cancel(t.Context(), call.Ref{ID: run.ID}))
				s.await(run, call.Aborted)
				l.want(t, "a -late -a")
			})
		})
	}
}

func TestCancelledChildUndoesBeforeItsParent(t *testing.T) {
	var l ledger
	s := newSite(t, map[string]string{
		"job":   undoable + `await book("a"); await call("child", {}, { undo });`,
		"child": undoable + `await book("b"); await checkpoint("Go on?");`,
	}, l.tool()).open()
	run := s.await(s.start(request("job", "")), call.Paused)
	check(t, s.Cancel(t.Context(), call.Ref{ID: run.ID}))
	s.await(run, call.Aborted)
	l.want(t, "a b -b -a")
}

func TestUnknownOutcomeIsSettledBeforeUndoing(t *testing.T) {
	for verdict, want := range map[string]string{
		`{"outcome": "happened", "result": "paid"}`: "a -paid -a",
		`{"outcome": "retry"}`:                      "a -a",
		`{"outcome": "fail"}`:                       "a -a",
	} {
		t.Run(verdict, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var l ledger
				pay := function("pay", func(ctx context.Context, _ call.Request) (string, error) {
					<-ctx.Done()
					return "", ctx.Err()
				})
				pay.Repeatable = strings.Contains(verdict, "happened") // it makes no difference
				s := newSite(t, map[string]string{"job": undoable + `await book("a"); await call("pay", {}, { undo, ...args });`}, l.tool(), pay).open()
				run := s.start(request("job", ""))
				synctest.Wait()
				check(t, s.Cancel(t.Context(), call.Ref{ID: run.ID}))
				run = s.await(run, call.Paused)
				l.want(t, "a")
				check(t, s.answer(run, 0, verdict))
				s.await(run, call.Aborted)
				l.want(t, want)

				run = s.await(s.start(request("job", `{"timeoutMs": 1000}`)), call.Paused)
				check(t, s.answer(run, 0, verdict))
				s.await(run, call.Failed)
				l.want(t, want+" "+want)
			})
		})
	}
}

func TestJoinerDoesNotUndoAnothersWork(t *testing.T) {
	var l ledger
	s := newSite(t, map[string]string{
		"job":              undoable + `await call("once", { id: "a" }, { undo }); throw new Error("no");`,
		`once key: ["id"]`: `return call("book", args.id);`,
	}, l.tool()).open()
	s.want(request("once", `{"id": "a"}`), `"a"`)
	s.wantCode(request("job", ""), call.ScriptError)
	l.want(t, "a")
}

func TestUndoGetsAFreshDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		s := newSite(t, map[string]string{
			"job":  `await call("book", "a", { undo: () => call("slow", args) }); await sleep(1e9);`,
			"slow": `await sleep(args); await call("book", "-a");`,
		}, l.tool())
		s.cfg.UndoTimeout = time.Minute
		s.open()
		for _, tc := range []struct{ takes, entries string }{{"59000", "a -a"}, {"61000", "a -a a"}} {
			req := request("job", tc.takes)
			req.Deadline = time.Now().Add(time.Second)
			s.wantCode(req, call.DeadlineExceeded)
			l.want(t, tc.entries)
		}
	})
}

func TestUndoSurvivesARaisedMemoryLimit(t *testing.T) {
	for _, greedy := range []string{`return new Uint8Array(40 << 20).length;`, `await call("ship", new Uint8Array(40 << 20).length);`} {
		synctest.Test(t, func(t *testing.T) {
			var l ledger
			s := newSite(t, map[string]string{"job": `
				await call("charge", {}, { undo: async () => { await sleep(60_000); await call("refund"); } });` + greedy,
			}, l.effect("charge"), l.effect("refund"), l.effect("ship"))
			s.cfg.Scripts.MemoryMB = 16
			run := s.open().start(request("job", ""))
			time.Sleep(10 * time.Second)
			s.cfg.Scripts.MemoryMB = 128
			s.open().await(run, call.Failed)
			l.want(t, "charge refund")
		})
	}
}

func TestUndoneStepIsDoneAgainByTheNextRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		charge := l.effect("charge")
		charge.Key = []string{"id"}
		s := newSite(t, map[string]string{
			`job key: ["id"]`: `await call("charge", args, { undo: () => call("refund", args) }); await call("ship");`,
		}, charge, l.effect("refund"), l.flaky("ship")).open()
		s.wantCode(request("job", `{"id": 1}`), call.ToolError)
		l.mend()
		s.want(request("job", `{"id": 1}`), "null")
		l.want(t, "charge refund charge ship")
	})
}

func TestUnknownOutcomeOfAnUndoWaitsForTheOperator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, map[string]string{"job": `await call("charge", {}, { undo: () => call("refund") }); throw new Error("no");`},
			counter("charge"), function("refund", func(ctx context.Context, _ call.Request) (string, error) {
				<-ctx.Done()
				return "", ctx.Err()
			}))
		s.cfg.ShutdownTimeout = time.Second
		s.open()
		run := s.after(time.Second, s.start(request("job", "")))
		s.crash()
		s.await(run, call.Paused)
		time.Sleep(time.Hour) // far past the undo's deadline
		check(t, s.answer(s.await(run, call.Paused), 0, `{"outcome": "happened"}`))
		if run = s.await(run, call.Failed); run.Effects {
			t.Errorf("not all was undone: %v", run.Error)
		}
	})
}

func TestUndoNeedsNoOperatorForABranchDroppedLongAgo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		s := newSite(t, map[string]string{
			"job": `
				await call("charge", {}, { undo: () => call("refund") });
				await quorum({ fast: () => call("nap", { ms: 1000 }), slow: () => call("nap", { ms: 9000 }) }, { min: 1, acceptedBy: [() => true] });
				await sleep(3_600_000);
				throw new Error("no");`,
			"nap": `await sleep(args.ms); return 1;`,
		}, l.effect("charge"), l.effect("refund"))
		s.cfg.RunRetention, s.cfg.Mesh.IdempotencyRetention = 10*time.Minute, 5*time.Minute
		s.open()
		if run := s.after(61*time.Minute, s.start(request("job", ""))); l.String() != "charge refund" {
			t.Errorf("the effects are %q, and the run is %s: %v %v", l, run.Status, run.Error, run.Pending)
		}
	})
}

func TestRunKeepsItsKeyWhileAPeerHoldsThatOfAnUndoneStep(t *testing.T) {
	var l ledger
	charge := l.effect("charge")
	charge.Key = []string{"id"}
	a := newSite(t, map[string]string{`job key: ["id"]`: `await call("b/charge", args, { undo: () => call("b/refund") }); throw new Error("no");`})
	b := newSite(t, nil, charge, l.effect("refund"))
	link(t, a, b)
	b.open()
	run := a.wantCode(request("job", `{"id": 1}`), call.ScriptError)
	if a.start(request("job", `{"id": 1}`)).ID != run.ID || !strings.Contains(a.log(run), "release the runs b.") {
		t.Errorf("the next run would take the charge for done; the log is %q", a.log(run))
	}
	l.want(t, "charge refund")
}
