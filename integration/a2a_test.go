package integration

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/meshd/meshd/call"
)

func cancelRequest(id a2a.TaskID) *a2a.CancelTaskRequest { return &a2a.CancelTaskRequest{ID: id} }

// saying returns a message of text for a task, as a client that knows nothing of meshd sends it.
func saying(id string, task a2a.TaskID, text string) *a2a.SendMessageRequest {
	return &a2a.SendMessageRequest{Message: &a2a.Message{ID: id, TaskID: task, Role: a2a.MessageRoleUser, Parts: a2a.ContentParts{a2a.NewTextPart(text)}}}
}

// naming makes a message the answer to one question.
func naming(pause string, req *a2a.SendMessageRequest) *a2a.SendMessageRequest {
	req.Message.Metadata = map[string]any{"meshd/pause": pause}
	return req
}

func (a agent) task(t *testing.T, req *a2a.SendMessageRequest) *a2a.Task {
	t.Helper()
	reply, err := a.SendMessage(a.ctx, req)
	check(t, err)
	return reply.(*a2a.Task)
}

// wantAsked sends a message, and checks what its task then asks.
func (a agent) wantAsked(t *testing.T, req *a2a.SendMessageRequest, parts ...string) a2a.TaskID {
	t.Helper()
	task := a.task(t, req)
	if task.Status.State != a2a.TaskStateInputRequired {
		t.Fatalf("the task is %s, want input-required: %+v", task.Status.State, outcomeOf(task))
	}
	wantParts(t, outcomeOf(task).text, parts...)
	return task.ID
}

// story returns a line for each event of a stream, and calls seen with each.
func story(t *testing.T, events iter.Seq2[a2a.Event, error], seen func(line string)) (lines []string) {
	t.Helper()
	for event, err := range events {
		check(t, err)
		var line string
		switch e := event.(type) {
		case *a2a.Task:
			line = "task:" + string(e.Status.State)
		case *a2a.TaskArtifactUpdateEvent:
			line = "artifact:" + e.Artifact.Parts[0].Text()
		case *a2a.TaskStatusUpdateEvent:
			if line = string(e.Status.State); e.Status.Message != nil {
				line = e.Status.Message.Parts[0].Text()
			}
		}
		lines = append(lines, line)
		seen(line)
	}
	return lines
}

func TestA2AStreamAndSubscribe(t *testing.T) {
	c := newCluster(t)
	a, b, _ := c.chain(idle, workflow("job", `log("before"); await call("c/hold"); log("after"); return "done";`), idle)
	client := a.agent("b/job", "")

	var id a2a.TaskID
	var subscribed []string
	streamed := story(t, client.SendStreamingMessage(client.ctx, message("m1", `{}`)), func(line string) {
		if line == "before" {
			id = a2a.TaskID("b." + b.awaitRun("job", call.Running).ID)
			subscribed = story(t, client.SubscribeToTask(client.ctx, &a2a.SubscribeToTaskRequest{ID: id}), func(line string) {
				if line == "task:TASK_STATE_WORKING" {
					c.world.release()
				}
			})
		}
	})
	wantList(t, "the stream's events", streamed, "task:TASK_STATE_WORKING", "before", "after", "artifact:done", "TASK_STATE_COMPLETED")
	wantList(t, "the subscription's events", subscribed, "task:TASK_STATE_WORKING", "after", "artifact:done", "TASK_STATE_COMPLETED")
	wantList(t, "a retry's events", story(t, client.SendStreamingMessage(client.ctx, message("m1", `{}`)), func(string) {}), streamed...)

	task, err := client.GetTask(client.ctx, &a2a.GetTaskRequest{ID: id})
	check(t, err)
	outcomeOf(task).want(t, "done")
	if _, err := client.CancelTask(client.ctx, cancelRequest(id)); !errors.Is(err, a2a.ErrTaskNotCancelable) {
		t.Errorf("a cancel of the ended task gives %v", err)
	}
}

func TestA2ATasksAreTheirCallers(t *testing.T) {
	c := newCluster(t)
	a := c.node("a", exposeAll+"clients: {ide: {token: ide, allow: ['**']}, bot: {token: bot, allow: ['**']}}\n"+c.spoke()+c.trust("b"), workflow("quick", `return "done";`))
	b := c.node("b", exposeAll+c.hub()+c.trust("a"), workflow("slow", `await sleep(1e9);`))
	start(a, b)
	a.awaitTool("b/slow")
	ide, bot, node := a.agent("b/slow", "ide"), a.agent("b/slow", "bot"), a.agent("", "ide")

	remote := ide.begin(t, "m1", `{}`)
	local := message("m2", `{}`)
	local.Message.ContextID, local.Message.Metadata = "thread", map[string]any{"skill": "quick"}
	quick := a2a.TaskID(node.send(local).want(t, "done").run)
	node.call("m3", `{}`).wantCode(t, call.InvalidArgs, "metadata.skill")

	_, getErr := bot.GetTask(bot.ctx, &a2a.GetTaskRequest{ID: remote})
	_, cancelErr := bot.CancelTask(bot.ctx, cancelRequest(remote))
	var subscribeErr error
	for _, subscribeErr = range bot.SubscribeToTask(bot.ctx, &a2a.SubscribeToTaskRequest{ID: remote}) {
		break
	}
	for _, err := range []error{getErr, cancelErr, subscribeErr} {
		if !errors.Is(err, a2a.ErrTaskNotFound) {
			t.Errorf("another client gets %v, want no such task", err)
		}
	}

	list := func(client agent, req a2a.ListTasksRequest) (ids []string) {
		t.Helper()
		for req.PageSize = 1; len(ids) < 10; {
			page, err := client.ListTasks(client.ctx, &req)
			check(t, err)
			for _, task := range page.Tasks {
				ids = append(ids, fmt.Sprint(task.ID, "/", page.TotalSize))
			}
			if req.PageToken = page.NextPageToken; req.PageToken == "" {
				break
			}
		}
		return ids
	}
	wantList(t, "all tasks", list(node, a2a.ListTasksRequest{}), string(quick)+"/2", string(remote)+"/2")
	wantList(t, "one agent's tasks", list(ide, a2a.ListTasksRequest{}), string(remote)+"/1")
	wantList(t, "working tasks", list(node, a2a.ListTasksRequest{Status: a2a.TaskStateWorking}), string(remote)+"/1")
	wantList(t, "a context's tasks", list(node, a2a.ListTasksRequest{ContextID: "thread"}), string(quick)+"/1")
	wantList(t, "the tasks of a context that the node made up", list(node, a2a.ListTasksRequest{ContextID: string(remote)}), string(remote)+"/1")
	wantList(t, "another client's tasks", list(bot, a2a.ListTasksRequest{}))

	task, err := ide.CancelTask(ide.ctx, cancelRequest(remote))
	check(t, err)
	if outcomeOf(task).wantCode(t, call.WorkflowAborted); task.Status.State != a2a.TaskStateCanceled {
		t.Errorf("the task is %s, want canceled", task.Status.State)
	}

	if _, err := node.ListTasks(node.ctx, &a2a.ListTasksRequest{PageToken: "junk"}); !errors.Is(err, a2a.ErrInvalidParams) {
		t.Errorf("a made-up page token gives %v", err)
	}
	b.kill()
	a.awaitPeer("b", "down")
	wantList(t, "all tasks while the peer is away", list(node, a2a.ListTasksRequest{}), string(quick)+"/1")
}

func TestA2ATextAsArgs(t *testing.T) {
	c := newCluster(t)
	const echo = `return JSON.stringify(args);`
	n := c.node("n", exposeAll, workflow("free", echo), workflow("nothing", ""),
		workflow(`one input: { type: "object", properties: { q: { type: "string" } }, required: ["q"] }`, echo),
		workflow(`two input: { type: "object", required: ["a", "b"] }`, echo))
	start(n)
	say := func(tool, text string) outcome {
		return n.agent(tool, "").send(&a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text))})
	}
	say("free", `{"a": 1}`).want(t, `"{\"a\": 1}"`)
	say("one", `what <now>?`).want(t, `{"q":"what <now>?"}`)
	say("one", `{"q": "this"}`).want(t, `{"q":"this"}`)
	say("two", `{"a": 9007199254740993, "b": 2}`).want(t, `{"a":9007199254740993,"b":2}`)
	say("two", `a and b`).wantCode(t, call.InvalidArgs, "data part")
	say("nothing", "").want(t, "null")
}

func TestA2ACallerCannotAnswerForTheOperator(t *testing.T) {
	c := newCluster(t)
	n := c.withFuncs(c.node("n", exposeAll))
	start(n)
	client := n.agent("book-and-hold", "")
	id := client.begin(t, "m1", `1`)
	c.world.awaitHold(t)
	n.restart()
	pause := n.awaitRun("book-and-hold", call.Paused).Pending[0]

	task, err := client.GetTask(client.ctx, &a2a.GetTaskRequest{ID: id})
	check(t, err)
	if task.Status.State != a2a.TaskStateInputRequired {
		t.Errorf("the task is %s, want input-required", task.Status.State)
	}
	wantParts(t, outcomeOf(task).text, "Only an operator")
	answer := message("m2", `{"outcome": "retry"}`)
	answer.Message.TaskID, answer.Message.Metadata = id, map[string]any{"meshd/pause": pause.ID}
	client.send(answer).wantCode(t, call.Forbidden)
	client.send(saying("m3", id, `{"outcome": "retry"}`)).wantCode(t, call.Forbidden)
	c.world.wantEntries(t, "1")

	c.world.release()
	n.agent("book-and-hold", n.api().Token).send(answer).want(t, "2")
}

func TestA2AAnswersInPlainWords(t *testing.T) {
	c := newCluster(t)
	a, b, last := c.chain(workflow("order", `return await call("b/pass");`), workflow("pass", `return await call("c/ask");`), workflow("ask", `
		log("begun");
		const answers = [
			await checkpoint("Refund?"),
			await checkpoint("Sure?"),
			await checkpoint("Why?", {kind: "input"}),
			await checkpoint("Note?", {kind: "input"}),
			await checkpoint("Size?", {kind: "select", choices: ["41", "42"]}),
			await checkpoint("Count?", {kind: "input", schema: {type: "integer"}}),
			await checkpoint("Where?", {kind: "input", schema: {type: "object", required: ["zip"]}}),
		];
		log("answered");
		return JSON.stringify(answers);`))
	client := a.agent("order", "")
	id := client.wantAsked(t, message("m0", `{}`), "Refund?", "yes or no")
	for _, n := range []*node{last, b, a} {
		n.restart()
	}
	a.awaitPeer("b", "up")
	b.awaitPeer("c", "up")

	client = a.agent("order", "")
	client.send(saying("m1", id, "maybe")).wantCode(t, call.InvalidArgs)
	client.wantAsked(t, saying("m2", id, "Yes."), "Sure?")
	client.wantAsked(t, saying("m2", id, "Yes."), "Sure?")
	client.wantAsked(t, saying("m3", id, "no"), "Why?")
	client.wantAsked(t, saying("m3", id, "no"), "Why?") // although text is now what is asked for
	client.wantAsked(t, saying("m4", id, "42"), "Note?")
	client.wantAsked(t, saying("m5", id, "yes"), "Size?", `"41", "42"`)
	client.wantAsked(t, saying("m6", id, "42"), "Count?", `"integer"`)
	client.wantAsked(t, saying("m7", id, "42"), "Where?")

	final := message("m8", `{"zip": "0150"}`)
	final.Message.TaskID, final.Message.ContextID = id, "another"
	client.send(final).wantCode(t, call.InvalidArgs, "contextId")
	final.Message.ContextID = string(id)
	const want = `[true,false,"42","yes","42",42,{"zip":"0150"}]`
	wantList(t, "the last answer's stream", story(t, client.SendStreamingMessage(client.ctx, final), func(string) {}),
		"task:TASK_STATE_WORKING", "[b/pass > c/ask] answered", "artifact:"+want, "TASK_STATE_COMPLETED")
	client.send(final).want(t, want)
	if late := client.send(saying("m9", id, "yes")).wantCode(t, call.NotFound, "completed"); !errors.Is(late.err, a2a.ErrUnsupportedOperation) {
		t.Errorf("a message for the ended task gives %v", late.err)
	}
}

func TestA2AAnswersOneOfSeveralQuestions(t *testing.T) {
	c := newCluster(t)
	n := c.node("n", exposeAll, workflow("ask", `return JSON.stringify(await Promise.all([
		checkpoint("Ship?"), checkpoint("Wrap?"), checkpoint("Bill?"), checkpoint("Waive?", {ask: "operator"})]));`))
	start(n)
	client := n.agent("ask", "")
	id := client.wantAsked(t, message("m0", `{}`), "Ship?", "Waive?", "Only an operator", "meshd/pause")
	pause := map[string]string{}
	for _, p := range n.awaitRun("ask", call.Paused).Pending {
		pause[p.Text] = p.ID
	}

	client.send(saying("m1", id, "yes")).wantCode(t, call.InvalidArgs, "3 questions", pause["Ship?"], pause["Wrap?"], "meshd/pause")
	client.wantAsked(t, naming(pause["Ship?"], saying("m2", id, "yes")), "Wrap?")
	client.wantAsked(t, naming(pause["Ship?"], saying("m3", id, "yes")), "Wrap?")
	client.send(naming(pause["Ship?"], saying("m4", id, "no"))).wantCode(t, call.KeyConflict)
	client.wantAsked(t, naming(pause["Wrap?"], saying("m5", id, "no")), "Bill?")
	client.wantAsked(t, saying("m6", id, "yes"), "Waive?") // the only one left for the caller
	client.wantAsked(t, saying("m6", id, "yes"), "Waive?")
	client.send(saying("m7", id, "yes")).wantCode(t, call.Forbidden)
	n.agent("ask", n.api().Token).send(saying("m8", id, "no")).want(t, "[true,false,true,false]")
}

func TestA2ALateAnswer(t *testing.T) {
	c := newCluster(t)
	n := c.node("n", exposeAll, workflow("ask", `return await checkpoint("Ship?", { ...args, default: false });`))
	start(n)
	client := n.agent("ask", "")
	wantParts(t, client.call("patient", `{"timeoutMs": 1e9}`).text, "Ship?", "until")

	id := client.task(t, message("hasty", `{"timeoutMs": 0}`)).ID
	eventually(t, "the question has expired", func() bool {
		return slices.ContainsFunc(n.runs("ask"), func(r call.Run) bool { return r.Status == call.Completed })
	})
	client.send(naming(firstPause(string(id)), saying("m1", id, "yes"))).wantCode(t, call.DeadlineExceeded)
}

func TestA2AAnswerMeetsNoQuestionThatItsSenderHasNotSeen(t *testing.T) {
	n := newCluster(t).node("n", exposeAll, workflow("job", `return [await checkpoint("Remind?"), await checkpoint("Delete?")];`))
	start(n)
	client := n.agent("job", "")
	client.call("m", `{}`)
	id := n.awaitRun("job", call.Paused).ID
	n.cli("runs", "answer", id, "no").want(t, 3, "Delete?")

	client.send(answerTask(id, "late", true)).wantCode(t, call.InvalidArgs, "no longer open", "Delete?")
	_, err := client.GetTask(client.ctx, &a2a.GetTaskRequest{ID: a2a.TaskID(id)})
	check(t, err)
	misnamed := answerTask(id, "misnamed", true)
	misnamed.Message.Metadata = map[string]any{"meshd/pause": 1}
	client.send(misnamed).wantCode(t, call.InvalidArgs, "as a string")
	client.send(answerTask(id, "informed", false)).want(t, "[false,false]")
}
