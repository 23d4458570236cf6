package mesh_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/address"
	"github.com/meshd/meshd/mesh"
)

// A ledger is a tool, "book", that notes the text that it is given, unless that is refused.
type ledger struct {
	mu      sync.Mutex
	entries []string
	refused string
}

func (l *ledger) tool() mesh.Func {
	return function("book", func(_ context.Context, req call.Request) (string, error) {
		var entry string
		if err := json.Unmarshal(req.Args, &entry); err != nil {
			return "", err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if entry == l.refused {
			return "", errors.New("refused")
		}
		l.entries = append(l.entries, entry)
		return string(req.Args), nil
	})
}

func (l *ledger) refuse(entry string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused = entry
}

func (l *ledger) want(t *testing.T, entries string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if got := strings.Join(l.entries, " "); got != entries {
		t.Errorf("the ledger has %q, want %q", got, entries)
	}
}

const undoable = `
	const undo = (entry) => call("book", "-" + entry);
	const book = (entry) => call("book", entry, { undo });
`

func TestEveryEndingButSuccessUndoes(t *testing.T) {
	for ending, code := range map[string]call.Code{
		`throw new Error("no");`:                                   call.ScriptError,
		`await call("missing");`:                                   call.NotFound,
		`await sleep(1e9);`:                                        call.DeadlineExceeded,
		`await new Promise(() => {});`:                             call.ScriptError,
		`return "x".repeat(17 << 20);`:                             call.TooLarge,
		`return 1;`:                                                call.ScriptError, // it misses the output schema
		`(function down() { down(); })();`:                         call.ScriptError,
		`for (const a = []; ; ) a.push(new ArrayBuffer(8 << 20));`: call.ScriptError,
	} {
		t.Run(ending, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var l ledger
				s := newSite(t, map[string]string{`job key: ["id"], output: { type: "string" }`: undoable + `
					await book("a"); await book("b"); await book("c");` + ending}, l.tool()).open()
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
				s := newSite(t, map[string]string{"job": undoable + `await book("a"); await call("pay", {}, { undo, ...args });`}, l.tool(),
					function("pay", func(ctx context.Context, _ call.Request) (string, error) {
						<-ctx.Done()
						return "", ctx.Err()
					})).open()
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
