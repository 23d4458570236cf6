package integration

import (
	"testing"

	"github.com/meshd/meshd/call"
)

// JSON-RPC's and MCP's error codes.
const (
	invalidParams     = -32602
	headerMismatch    = -32020
	missingCapability = -32021
)

func TestTaskOfASlowRun(t *testing.T) {
	c := newCluster(t)
	n := c.withFuncs(c.node("n", exposeHastily, workflow("job", `log("begun"); await call("hold"); if (args.fail) throw new Error("oops"); return 9007199254740993n;`)))
	start(n)
	h := rawHost{n, "", takesTasks}
	begin := func(args string) string {
		return h.call("job", `,"arguments":`+args).want(t, "task", `"status":"working"`, `"ttlMs":null`).Result.TaskID
	}
	good, bad, cancelled := begin(`{}`), begin(`{"fail":true}`), begin(`{}`)
	eventually(t, "the task shows its log", func() bool { return h.task("get", good, "").Result.StatusMessage == "begun" })
	h.task("cancel", cancelled, "").want(t, "complete")
	h.await(cancelled, "cancelled")

	c.world.release()
	h.await(good, "completed").want(t, "complete", `"structuredContent":{"result":9007199254740993}`)
	h.await(bad, "completed").want(t, "complete", `"isError":true`, "SCRIPT_ERROR: ")
	h.task("cancel", good, "").want(t, "complete")
	wantResult(t, n.host("").await(t, good, call.Completed), "9007199254740993") // its id is the run's
}

func TestTaskTakesAnswersOneByOne(t *testing.T) {
	n := newCluster(t).node("n", exposeAll, idle, workflow("three", `
		return await Promise.all([checkpoint("A"), checkpoint("B", { kind: "select", choices: ["x"] }), checkpoint("C", { ask: "operator" })]);`))
	start(n)
	h := rawHost{n, "", takesTasks}
	h.call("idle", "").want(t, "complete") // a quick call needs no task
	id := h.call("three", "").want(t, "task").Result.TaskID
	asked := h.await(id, "input_required")
	a, b := asked.keyOf("A"), asked.keyOf("B")
	if len(asked.Result.InputRequests) != 2 || a == "" || b == "" {
		t.Fatalf("got %s, want forms for A and B", asked.text)
	}
	onlyTasks := rawHost{n, "", `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`}
	onlyTasks.task("get", id, "").want(t, "complete", `"status":"input_required"`, a, "from the user: A")

	h.task("update", id, `,"inputResponses":{"unknown":{},"`+a+`":{"action":"cancel"}}`).want(t, "complete")
	h.task("update", id, accepting(b, `{"answer":"y"}`)).wantError(t, invalidParams, "INVALID_ARGS", "Do not call the tool again")
	h.task("update", id, accepting(a, `{}`)).wantError(t, invalidParams, "INVALID_ARGS", "empty")
	h.task("update", id, accepting(a, `{"confirm":true}`)).want(t, "complete")
	h.task("update", id, accepting(a, `{"confirm":false}`)).want(t, "complete", "KEY_CONFLICT")
	if left := h.await(id, "input_required"); len(left.Result.InputRequests) != 1 || left.keyOf("B") != b {
		t.Errorf("got %s, want only the form for B", left.text)
	}
	h.task("update", id, accepting(b, `{"answer":"x"}`)).want(t, "complete")
	h.await(id, "working").want(t, "complete", "from the operator: C")
	n.cli("runs", "answer", id, "false").want(t, 0)
	h.await(id, "completed").want(t, "complete", `{"result":[true,"x",false]}`)
}

func TestTaskRequestsAreChecked(t *testing.T) {
	n := newCluster(t).node("n", exposeAll+"clients: {ide: {token: ide, allow: ['**']}, bot: {token: bot, allow: ['**']}}\n", ask)
	start(n)
	ide, bot, undeclared := rawHost{n, "ide", takesTasks}, rawHost{n, "bot", takesTasks}, rawHost{n, "ide", showsForms}
	ide.send("server/discover", "", `"none":0`).want(t, "complete", `"extensions":{"io.modelcontextprotocol/tasks":{}}`)
	id := ide.call("ask", "").want(t, "task").Result.TaskID
	yes := accepting(ide.await(id, "input_required").keyOf("Go on?"), `{"confirm":true}`)

	for _, verb := range []string{"get", "update", "cancel"} {
		bot.task(verb, id, yes).wantError(t, invalidParams, "NOT_FOUND")
		ide.task(verb, "none", yes).wantError(t, invalidParams, "NOT_FOUND")
		undeclared.task(verb, id, yes).wantError(t, missingCapability, "requiredCapabilities")
		ide.send("tasks/"+verb, "another", `"taskId":"`+id+`"`+yes).wantError(t, headerMismatch)
	}
	undeclared.send("subscriptions/listen", "", `"notifications":{"taskIds":["`+id+`"]}`).wantError(t, missingCapability)
	ide.task("get", id, "").want(t, "complete", `"status":"input_required"`)
}
