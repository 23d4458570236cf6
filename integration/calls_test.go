package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	mcpgoclient "github.com/mark3labs/mcp-go/client"
	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/meshd/meshd/call"
)

var idle = workflow("idle", "")

func TestClientsCallAcrossThreeNodes(t *testing.T) {
	c := newCluster(t)
	a, _, _ := c.chain(idle,
		workflow("quote", `return { total: args.items * await call("c/price", { sku: args.sku }) };`),
		workflow("price", `return args.sku.length + context.hops / 10;`))
	const args, want = `{"sku": "abc", "items": 10}`, `{"total":32}`

	for _, era := range []string{stateless, sessions} {
		got := a.hostWith("", era, nil).call("b__quote", args, "").want(t, want)
		if !strings.HasPrefix(got.run, "b.") {
			t.Errorf("the run's id is %q, want one on b", got.run)
		}
	}
	a.agent("b/quote", "").call("m1", args).want(t, want)
	a.host("").call("b__c__price", `{"sku": "abcd"}`, "").want(t, `{"result":4.2}`)

	other, err := mcpgoclient.NewStreamableHttpClient(a.url + "/mcp")
	check(t, err)
	defer other.Close()
	_, err = other.Initialize(t.Context(), mcpgo.InitializeRequest{})
	check(t, err)
	result, err := other.CallTool(t.Context(), mcpgo.CallToolRequest{Params: mcpgo.CallToolParams{Name: "b__quote", Arguments: json.RawMessage(args)}})
	check(t, err)
	if got := string(result.RawStructuredContent); got != want {
		t.Errorf("mcp-go got %s, want %s", got, want)
	}

	a.wantRuns("b/quote", 0) // a node that only forwards stores nothing
}

func TestCodeKeepsItsValueAcrossHops(t *testing.T) {
	c := newCluster(t)
	a, _, _ := c.chain(idle,
		workflow("outer", `return await call("c/inner", args);`),
		workflow(`inner input: { type: "object", required: ["n"] }`, "\n\nthrow new Error(`no ${args.n}`);"))

	a.host("").call("b__outer", `{}`, "").wantCode(t, call.InvalidArgs, "outer.js:2", "missing property 'n'")
	a.agent("b/outer", "").call("m1", `{"n": 7}`).wantCode(t, call.ScriptError, "inner.js:4", "no 7")
}

func TestHopLimit(t *testing.T) {
	c := newCluster(t)
	c.startNATS(&server.Options{})
	nodes := make([]*node, 10)
	for i := range nodes {
		nodes[i] = c.node(fmt.Sprint("n", i), "expose: {mcp: [relay], mesh: [relay]}\n"+c.spoke()+c.trust(fmt.Sprint("n", i+1), fmt.Sprint("n", (i+9)%10)),
			workflow("relay", fmt.Sprintf(`return args.left ? await call("n%d/relay", { left: args.left - 1 }) : { hops: context.hops };`, i+1)))
	}
	start(nodes...)

	h := nodes[0].host("")
	h.call("relay", `{"left": 8}`, "").want(t, `{"hops":8}`)
	h.call("relay", `{"left": 9}`, "").wantCode(t, call.HopsLimitExceeded, "hop 9", "n0:relay > n1:relay", "n8:n9/relay")
	nodes[8].wantRuns("relay", 2)
	nodes[9].wantRuns("relay", 0)

	// A node's own limit narrows what it was given, for all that comes after it.
	nodes[1].editConfig("mesh: {", "mesh: {maxHops: 2, ")
	nodes[1].restart()
	h.call("relay", `{"left": 3}`, "").wantCode(t, call.HopsLimitExceeded, "hop 3")
}

func TestCycles(t *testing.T) {
	c := newCluster(t)
	keyed := func(name string) string { return name + ` key: ["id"]` }
	a := c.withFuncs(c.node("a", exposeAll+c.hub()+c.trust("b"),
		workflow("ping", `return await call("b/pong", args);`),
		workflow(keyed("left"), `await call("hold"); return await call("b/right", args);`)))
	b := c.node("b", exposeAll+c.spoke()+c.trust("a"),
		workflow("pong", `return await call("a/ping", args);`),
		workflow(keyed("right"), `await call("a/hold"); return await call("a/left", args);`))
	start(a, b)

	a.host("").call("ping", `{}`, "").wantCode(t, call.LoopDetected, "a:ping > b:pong > a:ping")
	a.wantRuns("ping", 1)

	// Two calls, neither on the other's path, each of which joins the other's run.
	atA, atB := a.host(""), b.host("")
	left := background(func() outcome { return atA.call("left", `{"id": 1}`, "") })
	right := background(func() outcome { return atB.call("right", `{"id": 1}`, "") })
	c.world.awaitHold(t)
	c.world.awaitHold(t)
	c.world.release()
	receive(t, "left", left).wantCode(t, call.LoopDetected)
	receive(t, "right", right).wantCode(t, call.LoopDetected)
}

func TestToolsAreOfferedOnwardOnlyIfListed(t *testing.T) {
	c := newCluster(t)
	a := c.node("a", exposeAll+c.spoke()+c.trust("b"), idle)
	b := c.node("b", "expose: {mcp: ['**'], mesh: ['**', '!c/private']}\n"+c.hub()+c.trust("a", "c"))
	last := c.node("c", exposeAll+c.spoke()+c.trust("b"), workflow("public", ""), workflow("private", ""))
	start(a, b, last)
	a.awaitTool("b/c/public")
	last.awaitTool("b/a/idle")

	wantList(t, "the tools at a", a.host("").tools(t), "b__c__public", "idle")
	for _, address := range []string{"b/c/private", "b/a/idle"} {
		a.cli("call", address).want(t, 1, "NOT_FOUND")
	}
	last.wantRuns("private", 0)

	// A quiet peer's tools stay listed, also across a restart.
	b.terminate()
	b.awaitExit()
	a.restart()
	a.host("").call("b__c__public", `{}`, "").wantCode(t, call.Unavailable, "did nothing")
}

func wantList(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if strings.Join(got, " ") != strings.Join(want, " ") {
		t.Errorf("%s are %q, want %q", what, got, want)
	}
}
