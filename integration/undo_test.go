package integration

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/meshd/meshd/call"
)

// Each ending undoes steps on two nodes, and both are killed in the middle of that.
func TestUndoSurvivesKill(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, ending string
		status       call.Status
		code         call.Code
	}{
		{"failure", `await call("b/missing");`, call.Failed, call.NotFound},
		{"cancel", `await checkpoint("Go on?");`, call.Aborted, call.WorkflowAborted},
		{"limit", `for (;;);`, call.Failed, call.ScriptError},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCluster(t)
			a := c.withFuncs(c.node("a", exposeAll+c.spoke()+c.trust("b")+"scripts: {turnTimeout: 2s}\n", workflow("trip", `
				await call("b/book", "flight", { undo: (entry) => call("b/book", "no flight " + entry) });
				await call("book", "hotel", { undo: async (entry) => { await call("b/hold"); await call("book", "no hotel " + entry); } });
				await call("b/book", "car", { undo: (entry) => call("b/book", "no car " + entry) });`+tc.ending)))
			b := c.withFuncs(c.node("b", exposeAll+c.hub()+c.trust("a")))
			start(b, a)
			id := decode[call.Run](t, a.cli("call", "trip", "--detach", "--json").want(t, 0).stdout).ID
			if tc.status == call.Aborted {
				a.awaitRun("trip", call.Paused)
				check(t, a.api().Cancel(t.Context(), call.Ref{ID: id}))
			}

			c.world.awaitHold(t)
			a.kill()
			b.kill()
			c.world.release()
			start(a, b)
			if run := a.awaitRun("trip", tc.status); run.Error.Code != tc.code {
				t.Errorf("the run ended with %v, want %s", run.Error, tc.code)
			}
			c.world.wantEntries(t, `"flight"`, `"hotel"`, `"car"`, `"no car 3"`, `"no hotel 2"`, `"no flight 1"`)
		})
	}
}

func TestUndoWaitsForAPeerThatIsAway(t *testing.T) {
	c := newCluster(t)
	a := c.node("a", exposeAll+c.hub()+c.trust("b"), workflow("trip", `
		await call("b/book", "flight", { undo: () => call("b/book", "no flight") });
		await checkpoint("Go on?");`))
	b := c.withFuncs(c.node("b", exposeAll+c.spoke()+c.trust("a")))
	start(a, b)
	id := decode[call.Run](t, a.cli("call", "trip", "--json").want(t, 3).stdout).ID
	b.kill()
	a.restart()
	check(t, a.api().Cancel(t.Context(), call.Ref{ID: id}))
	eventually(t, "the undo says what it waits for", func() bool {
		return strings.Contains(a.cli("runs", "show", id).stdout, "the undo waits until it can call b/book")
	})

	start(b)
	a.awaitRun("trip", call.Aborted)
	c.world.wantEntries(t, `"flight"`, `"no flight"`)
}

// The node that asked is down while its step succeeds, and is cancelled before it hears.
func TestStepThatSucceededUnheardIsUndone(t *testing.T) {
	c := newCluster(t)
	a := c.node("a", exposeAll+c.hub()+c.trust("b"), workflow("trip", `
		await call("b/book-and-hold", "flight", { undo: (entry) => call("b/book", "no flight " + entry) });`))
	b := c.withFuncs(c.node("b", exposeAll+c.spoke()+c.trust("a")))
	start(a, b)
	id := decode[call.Run](t, a.cli("call", "trip", "--detach", "--json").want(t, 0).stdout).ID
	c.world.awaitHold(t)
	a.kill()
	c.world.release()
	b.awaitRun("book-and-hold", call.Completed)
	b.kill()

	start(a)
	check(t, a.api().Cancel(t.Context(), call.Ref{ID: id}))
	a.awaitRun("meshd/cancel", call.Running)
	start(b)
	a.awaitRun("trip", call.Aborted)
	c.world.wantEntries(t, `"flight"`, `"no flight 1"`)
}

func TestCancelThatOvertakesItsStartHoldsAcrossARestart(t *testing.T) {
	c := newCluster(t)
	c.startNATS(&server.Options{})
	b := c.withFuncs(c.node("b", exposeAll+c.spoke()+c.trust("a")))
	a := c.puppet("a", "a", "b")
	start(b)
	a.greet("[]")
	if r := a.ask(`"verb":"cancel","run":{"tool":"book","key":"k","caller":` + someone + "}"); r.Refusal.Code != "" {
		t.Fatalf("the cancel got %+v", r.Refusal)
	}

	b.restart()
	a.greet("[]")
	if r := a.ask(a.start(someone, "book", "k")); r.Refusal.Code != call.WorkflowAborted {
		t.Errorf("the late start got %+v", r)
	}
	c.world.wantEntries(t)
}
