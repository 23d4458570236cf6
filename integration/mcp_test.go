package integration

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/meshd/meshd/call"
)

func inBothEras(t *testing.T, test func(t *testing.T, c *cluster, era string)) {
	t.Parallel()
	for _, era := range []string{stateless, sessions} {
		t.Run(era, func(t *testing.T) { test(t, newCluster(t), era) })
	}
}

func TestMCPProgressCrossesHops(t *testing.T) {
	inBothEras(t, func(t *testing.T, c *cluster, era string) {
		a, _, _ := c.chain(idle, workflow("outer", `phase("Ask"); return await call("c/inner");`), workflow("inner", `log("half", { way: true }); await call("hold"); return "done";`))
		progress := make(chan string, 100)
		h := a.hostWith("", era, &mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			progress <- r.Params.Message
		}})
		params := &mcp.CallToolParams{Name: "b__outer"}
		params.SetProgressToken("p")
		reply := background(func() outcome { return h.send(params) })

		var lines []string
		for len(lines) < 2 {
			lines = append(lines, strings.Split(receive(t, "progress", progress), "\n")...)
		}
		wantList(t, "the lines", lines, "phase: Ask", `[c/inner] half {"way":true}`)
		c.world.release()
		receive(t, "the reply", reply).want(t, "done")
	})
}

func TestMCPListChanged(t *testing.T) {
	inBothEras(t, func(t *testing.T, c *cluster, era string) {
		a, b := c.node("a", exposeAll+c.hub()+c.trust("b")), c.node("b", exposeAll+c.spoke()+c.trust("a"), idle)
		start(a)
		changed := make(chan struct{}, 100)
		h := a.hostWith("", era, &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} }})
		wantList(t, "the tools", h.tools(t))

		start(b)
		receive(t, "the notification", changed)
		wantList(t, "the tools", h.tools(t), "b__idle")
	})
}

func TestMCPShapesOfArgsAndResults(t *testing.T) {
	inBothEras(t, func(t *testing.T, c *cluster, era string) {
		n := c.node("n", exposeAll,
			workflow(`double input: { type: "number" }, output: { type: "number" }`, `return args * 2;`),
			workflow(`liar output: { type: "object", required: ["ok"] }`, `return {};`),
			workflow(`whoami input: { properties: { any: true, none: false } }`, `return context;`))
		start(n)
		h := n.hostWith("", era, nil)

		result, err := h.CallTool(h.ctx, &mcp.CallToolParams{Name: "double", Arguments: map[string]int{"args": 4}})
		check(t, err)
		if got, _ := json.Marshal(result.StructuredContent); string(got) != `{"result":8}` {
			t.Errorf("the structured content is %s", got)
		}
		h.call("double", `{}`, "").wantCode(t, call.InvalidArgs, `"args"`)
		h.call("liar", `{}`, "").wantCode(t, call.ScriptError, "output schema", "'ok'")
		h.call("missing", `{}`, "").wantCode(t, call.NotFound)
		h.call("*", `{}`, "").wantCode(t, call.NotFound)
		h.call("whoami", `{}`, "meshd:mine").wantCode(t, call.InvalidArgs)
		for _, meta := range []mcp.Meta{{"meshd/key": 7}, {"meshd/key": ""}, {"meshd/context": map[string]string{"tennant": "acme"}}} {
			h.send(&mcp.CallToolParams{Name: "whoami", Meta: meta}).wantCode(t, call.InvalidArgs, "meshd/")
		}
		listed, err := h.ListTools(h.ctx, nil)
		check(t, err)
		if got, _ := json.Marshal(listed.Tools[2].InputSchema); string(got) != `{"properties":{"any":{},"none":{"not":{}}},"type":"object"}` {
			t.Errorf("the input schema is %s, which not every host can read", got)
		}

		got := h.send(&mcp.CallToolParams{Name: "whoami", Meta: mcp.Meta{"meshd/context": json.RawMessage(`{"threadId":"t","ownerId":"o","attributes":{"n":9007199254740993}}`)}})
		got.want(t, `{"runId":"`+got.run+`","caller":"anonymous","tenant":"default","threadId":"t","ownerId":"o","hops":0,"attributes":{"n":9007199254740993}}`)
	})
}

func TestMCPHostThatStopsWaitingCancelsNothing(t *testing.T) {
	inBothEras(t, func(t *testing.T, c *cluster, era string) {
		n := c.withFuncs(c.node("n", exposeAll, workflow("job", `await call("hold"); return "done";`)))
		start(n)
		impatient := n.hostWith("", era, nil)
		var giveUp context.CancelFunc
		impatient.ctx, giveUp = context.WithCancel(impatient.ctx)
		gone := background(func() outcome { return impatient.call("job", `{}`, "k") })
		c.world.awaitHold(t)
		giveUp()
		receive(t, "the host to give up", gone)

		c.world.release()
		n.hostWith("", era, nil).call("job", `{}`, "k").want(t, "done")
		n.wantRuns("job", 1)
	})
}

// The library keeps the requests of all stateless callers in one table, by id.
func TestMCPCallerCannotEndAnothersWait(t *testing.T) {
	c := newCluster(t)
	n := c.withFuncs(c.node("n", exposeAll, workflow("job", `await call("hold"); return "done";`)))
	start(n)
	reply := background(func() string { _, text := n.rawMCP("job", `{}`); return text })
	c.world.awaitHold(t)

	status, _ := n.request("POST", "/mcp", `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1,"_meta":{
		"io.modelcontextprotocol/protocolVersion":"`+stateless+`","io.modelcontextprotocol/clientCapabilities":{}}}}`,
		"Mcp-Protocol-Version", stateless, "Mcp-Method", "notifications/cancelled")
	if status != http.StatusAccepted {
		t.Errorf("the notification got %d, want 202", status)
	}
	c.world.release()
	wantParts(t, receive(t, "the reply", reply), `"text":"done"`)
}

func TestMCPSessionIsItsCallersAndOutlivesARestart(t *testing.T) {
	c := newCluster(t)
	n := c.node("n", exposeAll+"clients: {ide: {token: ide, allow: ['**']}, bot: {token: bot, allow: ['**']}}\n", idle)
	start(n)
	id := n.hostWith("ide", sessions, nil).ID()
	n.restart()
	for token, want := range map[string]int{"ide": http.StatusOK, "bot": http.StatusNotFound} {
		status, text := n.request("POST", "/mcp", `{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"idle"}}`,
			"Authorization", "Bearer "+token, "Mcp-Session-Id", id, "Mcp-Protocol-Version", sessions)
		if status != want {
			t.Errorf("%s got %d %s, want %d", token, status, text, want)
		}
	}
	n.wantRuns("idle", 1)
}
