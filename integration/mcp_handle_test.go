package integration

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/mesh"
)

func TestHandleOfASlowRun(t *testing.T) {
	inBothEras(t, func(t *testing.T, c *cluster, era string) {
		const body = `await call("hold"); return { n: 9007199254740993n };`
		n := c.withFuncs(c.node("n", exposeHastily, workflow("loose", body), workflow(`typed output: { type: "object", required: ["n"] }`, body)))
		start(n)
		h := n.hostWith("", era, nil)

		// A client holds structured content to the schema, and demands it of all but errors.
		for name, isError := range map[string]bool{"loose": false, "typed": true} {
			result, err := h.CallTool(h.ctx, &mcp.CallToolParams{Name: name})
			check(t, err)
			if result.IsError != isError || result.StructuredContent != nil || result.Meta["meshd/status"] != "running" {
				t.Errorf("the handle of %s is %+v, want isError %t and no structured content", name, result, isError)
			}
		}
		kept, cancelled := h.call("typed", `{}`, "").handle(t, "is running").ID, h.call("typed", `{}`, "").handle(t).ID
		wantParts(t, h.steer("meshd_wait", kept, "").more, "is running", "meshd_wait")
		h.steer("meshd_cancel", cancelled, "").report(t)
		h.await(t, cancelled, call.Aborted)

		c.world.release()
		wantResult(t, h.await(t, kept, call.Completed), `{"n":9007199254740993}`)
		printed := n.cli("runs", "wait", kept, "--json").want(t, 0).stdout
		h.steer("meshd_wait", kept, "").want(t, strings.Join(strings.Fields(printed), ""))
	})
}

func TestHandleAnswers(t *testing.T) {
	n := newCluster(t).node("n", exposeAll+"clients: {ide: {token: ide, allow: ['**']}, bot: {token: bot, allow: ['**']}}\n", ask,
		workflow("hasty", `await checkpoint("Quick?", { ask: "caller", timeoutMs: 0, default: false }); return 1;`))
	start(n)
	ide, bot := n.host("ide"), n.host("bot")
	run := ide.call("ask", `{"ask":"caller","kind":"input","schema":{"type":"integer"}}`, "").handle(t, `"Go on?"`, "You may answer: call meshd_answer")
	pause := run.Pending[0].ID

	for _, tool := range runTools {
		bot.steer(tool, run.ID, `,"pause":"`+pause+`","answer":1`).wantCode(t, call.NotFound)
		ide.call(tool, `{}`, "").wantCode(t, call.InvalidArgs, `"id"`)
	}
	ide.steer("meshd_answer", run.ID, `,"answer":1`).wantCode(t, call.InvalidArgs, `"pause"`)
	ide.answer(run.ID, "none", `1`).wantCode(t, call.NotFound)
	ide.answer(run.ID, pause, `"one"`).wantCode(t, call.InvalidArgs)
	for range 2 {
		wantResult(t, ide.answer(run.ID, pause, `9007199254740993`).report(t), `[9007199254740993]`)
	}
	ide.answer(run.ID, pause, `9007199254740992`).wantCode(t, call.KeyConflict)

	hasty := ide.call("hasty", `{}`, "").run
	n.awaitRun("hasty", call.Completed)
	ide.answer(hasty, firstPause(hasty), `true`).wantCode(t, call.DeadlineExceeded)
}

func TestHandleWaitsThroughAQuestionThatTheModelCannotAnswer(t *testing.T) {
	n := newCluster(t).node("n", exposeAll, workflow("two", `await checkpoint("First?"); return await checkpoint("Second?");`))
	start(n)
	progress := make(chan string, 100)
	h := n.hostWith("", stateless, &mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
		progress <- r.Params.Message
	}})
	run := h.call("two", `{}`, "").handle(t, "Only the user may answer", "meshd runs answer")

	params := &mcp.CallToolParams{Name: "meshd_wait", Arguments: map[string]string{"id": run.ID}}
	params.SetProgressToken("p")
	reply := background(func() outcome { return h.send(params) })
	wantParts(t, receive(t, "progress", progress), "First?")
	check(t, n.api().Answer(t.Context(), call.Ref{ID: run.ID}, call.Answer{Pause: run.Pending[0].ID, Value: []byte("true")}))
	if got := receive(t, "the reply", reply).report(t); len(got.Pending) != 1 || got.Pending[0].Text != "Second?" {
		t.Errorf("the wait ended on %+v, want the new question", got)
	}
}

func TestDescribeNamesAllThatMCPServes(t *testing.T) {
	c := newCluster(t)
	n := c.node("n", exposeAll+"clients: {ide: {token: ide, allow: ['**']}, bot: {token: bot}}\n", workflow("meshd_wait", `return "mine";`))
	start(n)
	d := decode[mesh.Description](t, n.cli("describe", "--json").want(t, 0).stdout)
	wantList(t, "the run tools", d.MCPRunTools, runTools...)
	own := d.Tools[0].MCPName
	if slices.Contains(runTools, own) {
		t.Fatalf("a workflow is served as %s", own)
	}
	h := n.host("ide")
	wantList(t, "the tools", h.allTools(t), append([]string{own}, runTools...)...)
	h.call(own, `{}`, "").want(t, "mine")

	wantList(t, "the tools of a client with no grant", n.host("bot").allTools(t))
	closed := decode[mesh.Description](t, c.node("closed", "", idle).cli("describe", "--json").want(t, 0).stdout)
	wantList(t, "the run tools of a node that exposes nothing", closed.MCPRunTools)
}
