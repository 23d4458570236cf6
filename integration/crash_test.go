package integration

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/meshd/meshd/call"
)

func TestRunSurvivesKill(t *testing.T) {
	t.Parallel()
	for i, victim := range []string{"a", "b", "c"} {
		t.Run(victim, func(t *testing.T) {
			c := newCluster(t)
			// Each level books before and after the level below it.
			level := func(name, book, below string) string {
				return workflow(name, `log("in"); const first = await call("`+book+`", "`+name+` 1");
					const inner = await call("`+below+`");
					return [first, inner, await call("`+book+`", "`+name+` 2")];`)
			}
			a, b, last := c.chain(level("top", "b/c/book", "b/middle"), level("middle", "c/book", "c/bottom"), level("bottom", "book", "hold"))
			h := a.host("")
			reply := background(func() outcome { return h.call("top", `{}`, "k") })
			c.world.awaitHold(t)

			[]*node{a, b, last}[i].restart()
			c.world.release()
			got := receive(t, "the reply", reply)
			if victim == "a" { // the host has lost its connection, and sends the call again
				got = a.host("").call("top", `{}`, "k")
			}
			got.want(t, `{"result":[1,[2,[3,null,4],5],6]}`)
			c.world.wantEntries(t, `"top 1"`, `"middle 1"`, `"bottom 1"`, `"bottom 2"`, `"middle 2"`, `"top 2"`)

			var lines []string
			for _, e := range decode[call.Run](t, a.cli("runs", "show", got.run, "--json").want(t, 0).stdout).Events {
				lines = append(lines, e.String())
			}
			wantList(t, "the lines of the log", lines, "in", "[b/middle] in", "[b/middle > c/bottom] in")
		})
	}
}

func TestRunFinishesOnTheScriptThatItStartedWith(t *testing.T) {
	c := newCluster(t)
	n := c.withFuncs(c.node("n", "expose: {mcp: [job]}\n", workflow("job", `await call("hold"); return "old";`)))
	start(n)
	n.cli("call", "job", "--key", "k", "--detach").want(t, 0)
	c.world.awaitHold(t)
	n.kill()
	check(t, os.Remove(filepath.Join(n.dir, "workflows", "job.js")))
	start(n)
	c.world.release()

	n.cli("call", "job", "--key", "k").want(t, 0, `"old"`)
	n.cli("call", "job", "--key", "another").want(t, 1, "NOT_FOUND")
}

func TestStepCutOffInFlightWaitsForAnOperator(t *testing.T) {
	c := newCluster(t)
	a, _, last := c.chain(workflow("top", `return { got: await call("b/c/book-and-hold", "once") };`), idle, idle)
	waiting := background(func() output { return a.cli("call", "top", "--json") })
	c.world.awaitHold(t)
	last.restart()
	c.world.release()

	top := decode[call.Run](t, receive(t, "the pause", waiting).want(t, 3).stdout)
	if len(top.Pending) != 1 || top.Pending[0].Code != call.OutcomeUnknown || top.Pending[0].Ask != call.AskOperator {
		t.Fatalf("the run waits for %+v, want an operator's word on an unknown outcome", top.Pending)
	}
	const happened = `{"outcome": "happened", "result": 41}`
	a.cli("runs", "answer", top.ID, happened).want(t, 1, "FORBIDDEN") // an operator, but of another node

	step := last.awaitRun("book-and-hold", call.Paused).ID
	last.cli("runs", "answer", step, `"yes"`).want(t, 1, "INVALID_ARGS", "happened")
	last.cli("runs", "answer", step, happened).want(t, 0, "41")
	a.awaitRun("top", call.Completed)
	a.cli("runs", "wait", top.ID).want(t, 0, `"got": 41`)
	c.world.wantEntries(t, `"once"`)
}

func TestRunThatCrashesTheNodeIsHeldBack(t *testing.T) {
	c := newCluster(t)
	n := c.withFuncs(c.node("n", exposeAll, workflow("bystander", `await call("hold"); return "fine";`)))
	start(n)
	bystander := decode[call.Run](t, n.cli("call", "bystander", "--detach", "--json").want(t, 0).stdout)
	c.world.awaitHold(t)
	n.cli("call", "crash", "--detach")
	c.world.release()

	// Two crashes in company, and three alone.
	for range 4 {
		n.awaitExit()
		n.launch()
	}
	n.awaitExit()
	start(n)
	held := n.awaitRun("crash", call.Paused)
	n.cli("runs", "wait", bystander.ID).want(t, 0, "fine")
	n.cli("runs", "answer", held.ID, "false").want(t, 1, "WORKFLOW_ABORTED")
}

func TestCancelReachesAPeerThatIsAway(t *testing.T) {
	c := newCluster(t)
	a, b, last := c.chain(workflow("top", `await call("b/middle");`), workflow("middle", `await call("c/hold"); await call("c/book");`), idle)
	top := decode[call.Run](t, a.cli("call", "top", "--detach", "--json").want(t, 0).stdout)
	c.world.awaitHold(t)

	b.kill()
	a.cli("runs", "cancel", top.ID).want(t, 0, "is aborted")
	a.restart() // the cancel that it owes is in its store
	start(b)
	b.awaitRun("middle", call.Aborted)
	last.awaitRun("hold", call.Aborted)
	c.world.wantEntries(t)
}

func TestSIGTERMLetsCallsFinish(t *testing.T) {
	c := newCluster(t)
	a, b, _ := c.chain(idle, workflow("job", `await call("c/hold"); return await call("c/book", "last");`), idle)
	b.editConfig("expose:", "shutdownTimeout: 10m\nexpose:")
	b.restart()
	a.awaitPeer("b", "up")
	direct, viaA := b.hostWith("", sessions, nil), a.host("")
	replies := []<-chan outcome{
		background(func() outcome { return direct.call("job", `{}`, "") }),
		background(func() outcome { return viaA.call("b__job", `{}`, "") }),
	}
	c.world.awaitHold(t)
	c.world.awaitHold(t)

	b.terminate()
	eventually(t, "b is not ready", func() bool { return b.probe("/readyz") == http.StatusServiceUnavailable })
	if got := b.probe("/healthz"); got != http.StatusOK {
		t.Errorf("/healthz is %d while the node drains, want 200", got)
	}
	viaA.call("b__job", `{}`, "").wantCode(t, call.Unavailable, "stopping")

	c.world.release()
	for _, reply := range replies {
		if got := receive(t, "a reply", reply); got.err != nil || got.code != "" {
			t.Errorf("a call that was under way got %+v", got)
		}
	}
	// A peer that keeps asking does not keep the node up.
	gone, leave := context.WithCancel(t.Context())
	go func() {
		<-b.exited
		leave() // a call sent just as b left would wait for it to come back
	}()
	eventually(t, "b has left", func() bool {
		if _, err := a.api().Start(gone, call.Request{Tool: "b/job"}); err == nil {
			t.Error("a node that is stopping took a call")
		}
		return gone.Err() != nil
	})
	if status := b.awaitExit(); status != 0 {
		t.Errorf("exit status %d, want 0", status)
	}
	c.world.wantEntries(t, `"last"`, `"last"`)
}

func TestSIGTERMDoesNotWaitPastTheTimeout(t *testing.T) {
	c := newCluster(t)
	n := c.withFuncs(c.node("n", exposeAll+"shutdownTimeout: 6s\n", workflow("job", `await call("book", 1); await call("hold"); return "done";`)))
	start(n)
	h := n.host("")
	reply := background(func() outcome { return h.call("job", `{}`, "k") })
	c.world.awaitHold(t)
	client, streaming := n.agent("job", ""), make(chan struct{}, 10)
	stream := background(func() outcome {
		for _, err := range client.SendStreamingMessage(client.ctx, message("k", `{}`)) {
			if err != nil {
				return refusalOf(err)
			}
			streaming <- struct{}{}
		}
		return outcome{}
	})
	receive(t, "the stream's start", streaming)

	n.terminate()
	if status := n.awaitExit(); status != 0 {
		t.Errorf("exit status %d, want 0", status)
	}
	receive(t, "the reply", reply).wantCode(t, call.OutcomeUnknown, "same key")
	receive(t, "the stream's end", stream).wantCode(t, call.OutcomeUnknown, "same key")

	start(n)
	c.world.release()
	n.host("").call("job", `{}`, "k").want(t, "done")
	c.world.wantEntries(t, "1")
}

func TestCallThatGoesUnansweredSaysSo(t *testing.T) {
	c := newCluster(t)
	c.startNATS(&server.Options{})
	a := c.node("a", exposeAll+c.spoke()+c.trust("b"), workflow("top", `await call("b/job");`))
	silent := c.puppet("b", "b", "a")
	start(a)
	silent.greet(`[{"address":"job"}]`)
	run, err := a.api().Start(t.Context(), call.Request{Tool: "top"})
	check(t, err)
	run, err = call.Follow(testContext(t), a.api(), call.Caller{}, run, func(r call.Run) bool { return len(r.Events) == 0 })
	check(t, err)
	wantParts(t, fmt.Sprint(run.Events), "b/job may have arrived")
}
