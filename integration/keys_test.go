package integration

import (
	"strings"
	"testing"

	"github.com/meshd/meshd/call"
)

// burst makes 100 calls at once.
func burst(send func() outcome) (replies []<-chan outcome) {
	for range 100 {
		replies = append(replies, background(send))
	}
	return replies
}

func TestOneKeyMakesOneRun(t *testing.T) {
	c := newCluster(t)
	a, b, _ := c.chain(idle, workflow("pay", `const entry = await call("c/book", args); await call("c/hold"); return { entry };`), idle)
	h := a.host("")
	pay := func() outcome { return h.call("b__pay", `{"n":1,"m":2}`, "k") }

	replies := burst(pay)
	c.world.awaitHold(t)
	run := "b." + b.awaitRun("pay", call.Running).ID
	b.restart() // with the run under way
	replies = append(replies, burst(pay)...)
	c.world.release()
	sameRun := func(replies []<-chan outcome) {
		t.Helper()
		for _, reply := range replies {
			if got := receive(t, "a reply", reply).want(t, `{"entry":1}`); got.run != run {
				t.Fatalf("a call got run %s, want %s", got.run, run)
			}
		}
	}
	sameRun(replies)
	b.restart() // and after its end
	a.awaitPeer("b", "up")
	sameRun(burst(pay))

	h.call("b__pay", `{ "m": 2.0, "n": 1 }`, "k").want(t, `{"entry":1}`)
	_, reply := a.rawMCP("b__pay", `{"n":1,"m":2}`, "Idempotency-Key", "k")
	wantParts(t, reply, run)
	if conflict := h.call("b__pay", `{"n":1,"m":3}`, "k").wantCode(t, call.KeyConflict); conflict.run != "" || strings.Contains(conflict.text, run[2:]) {
		t.Errorf("the conflict shows the first run: %+v", conflict)
	}
	b.wantRuns("pay", 1)
	c.world.wantEntries(t, `{"n":1,"m":2}`)
}

func TestKeysBelongToTheirCaller(t *testing.T) {
	c := newCluster(t)
	const clients = "clients: {ide: {token: ide, allow: ['**']}, bot: {token: bot, allow: ['**']}}\n"
	a := c.node("a", exposeAll+clients+c.spoke()+c.trust("b"))
	b := c.node("b", exposeAll+clients+c.hub()+c.trust("a", "c"), workflow("who", `return context.caller;`))
	other := c.node("c", exposeAll+clients+c.spoke()+c.trust("b"))
	start(a, b, other)
	a.awaitTool("b/who")
	other.awaitTool("b/who")

	for range 2 {
		a.host("ide").call("b__who", `{}`, "k").want(t, "a/ide")
		a.host("bot").call("b__who", `{}`, "k").want(t, "a/bot")
		other.host("ide").call("b__who", `{}`, "k").want(t, "c/ide")
		b.host("ide").call("who", `{}`, "k").want(t, "ide")
		a.agent("b/who", "ide").call("k", `{}`).want(t, "a/ide")
	}
	b.wantRuns("who", 4)
}

func TestBusinessKeyHoldsAcrossDoorsAndNodes(t *testing.T) {
	c := newCluster(t)
	a, b, last := c.chain(idle, workflow(`refund key: ["orderId"]`, `await call("c/hold"); return { entry: await call("c/book", args) };`), idle)
	last.awaitTool("b/refund")
	const args = `{"orderId":"A-1","amount":5}`
	h, joiner := a.host(""), last.agent("b/refund", "")

	byMCP := background(func() outcome { return h.call("b__refund", args, "") })
	c.world.awaitHold(t)

	// One who joined may only watch: its cancel detaches it.
	canceled, err := joiner.CancelTask(joiner.ctx, cancelRequest(joiner.begin(t, "m1", args)))
	check(t, err)
	outcomeOf(canceled).wantCode(t, call.WorkflowAborted, "was not cancelled")

	byA2A := background(func() outcome { return joiner.call("m2", args) })
	c.world.release()
	first, second := receive(t, "MCP", byMCP).want(t, `{"entry":1}`), receive(t, "A2A", byA2A).want(t, `{"entry":1}`)
	if first.run != second.run {
		t.Errorf("the runs are %s and %s, want one", first.run, second.run)
	}

	joiner.call("m3", `{"orderId":"A-1","amount":6}`).wantCode(t, call.KeyConflict)
	joiner.call("m4", `{"amount":5}`).wantCode(t, call.InvalidArgs, "orderId")
	b.wantRuns("refund", 1)
	c.world.wantEntries(t, args)
}
