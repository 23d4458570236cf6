package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/meshd/meshd/call"
)

// exposeHastily is exposeAll for a node whose MCP calls hardly wait.
var exposeHastily = strings.Replace(exposeAll, "{", "{wait: 20ms, ", 1)

// steer calls a run tool. More is the rest of its args.
func (h host) steer(tool, run, more string) outcome {
	return h.call(tool, fmt.Sprintf(`{"id":%q%s}`, run, more), "")
}

func (h host) answer(run, pause, answer string) outcome {
	return h.steer("meshd_answer", run, fmt.Sprintf(`,"pause":%q,"answer":%s`, pause, answer))
}

// await calls meshd_wait until the run has a status.
func (h host) await(t *testing.T, id string, status call.Status) (run call.Run) {
	t.Helper()
	eventually(t, "the run is "+string(status), func() bool {
		run = h.steer("meshd_wait", id, "").report(t)
		return run.Status == status
	})
	return run
}

// report returns the run that a run tool has replied with.
func (o outcome) report(t *testing.T) call.Run {
	t.Helper()
	if o.status == "" {
		t.Fatalf("got %.500s (error: %v), want a run", o.text, o.err)
	}
	return decode[call.Run](t, o.text)
}

// handle returns the run in a handle, each part being in its texts.
func (o outcome) handle(t *testing.T, parts ...string) call.Run {
	t.Helper()
	if o.status == "" {
		t.Fatalf("got %.500s (error: %v), want a handle", o.text, o.err)
	}
	wantParts(t, o.text+o.more, append(parts, "Do not call the tool again", `meshd_wait with {"id": "`+o.run+`"}`)...)
	run, _, _ := strings.Cut(o.more, "\n")
	return decode[call.Run](t, run)
}

func wantResult(t *testing.T, run call.Run, want string) {
	t.Helper()
	if run.Status != call.Completed || string(run.Result) != want {
		t.Fatalf("the run is %s with %s (error: %v), want %s", run.Status, run.Result, run.Error, want)
	}
}

// A desk is a host that shows forms, with the test as its user.
type desk struct {
	host
	dialogs  chan dialog
	accepted atomic.Pointer[http.Request] // the last that carried an accepted form
}

type dialog struct {
	*mcp.ElicitParams
	withdrawn <-chan struct{}
	result    chan *mcp.ElicitResult
}

func (n *node) desk(era string) *desk {
	d := &desk{dialogs: make(chan dialog, 100)}
	d.host = n.hostOver(d, era, &mcp.ClientOptions{ElicitationHandler: func(ctx context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		shown := dialog{r.Params, ctx.Done(), make(chan *mcp.ElicitResult, 1)}
		d.dialogs <- shown
		select {
		case result := <-shown.result:
			return result, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-n.t.Context().Done():
			return nil, n.t.Context().Err()
		}
	}})
	return d
}

func (d *desk) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.GetBody != nil {
		body, _ := r.GetBody() // it is in memory
		if text, _ := io.ReadAll(body); bytes.Contains(text, []byte(`"accept"`)) {
			d.accepted.Store(r.Clone(d.ctx))
		}
	}
	return http.DefaultTransport.RoundTrip(r)
}

// resend sends the last accepted form again, as a proxy might.
func (d *desk) resend(t *testing.T) {
	t.Helper()
	r := d.accepted.Load()
	r.Body, _ = r.GetBody()
	resp, err := http.DefaultTransport.RoundTrip(r)
	check(t, err)
	defer resp.Body.Close()
	if text, _ := io.ReadAll(resp.Body); resp.StatusCode >= 300 || bytes.Contains(text, []byte("not taken")) {
		t.Errorf("the repeated answer got %s %s", resp.Status, text)
	}
}

// begin makes a call beside the test.
func (d *desk) begin(name, args, key string) <-chan outcome {
	return background(func() outcome { return d.call(name, args, key) })
}

// next returns the next dialog, each part being in its message.
func (d *desk) next(t *testing.T, parts ...string) dialog {
	t.Helper()
	shown := receive(t, "a dialog", d.dialogs)
	wantParts(t, shown.Message, parts...)
	return shown
}

func (d *desk) wantNoDialog(t *testing.T) {
	t.Helper()
	if len(d.dialogs) > 0 {
		t.Errorf("the user was asked %q", (<-d.dialogs).Message)
	}
}

func (d dialog) close(action string) { d.result <- &mcp.ElicitResult{Action: action} }

func (d dialog) accept(field string, value any) {
	d.result <- &mcp.ElicitResult{Action: "accept", Content: map[string]any{field: value}}
}

// respond makes up the response to a dialog for a run's first question, and sends it in
// a new session.
func (n *node) respond(token string, run call.Run, yes bool) {
	n.t.Helper()
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":"meshd:1 %s %s:confirm","result":{"action":"accept","content":{"confirm":%t}}}`, run.ID, run.Pending[0].ID, yes)
	if status, text := n.request("POST", "/mcp", body, "Authorization", "Bearer "+token,
		"Mcp-Session-Id", n.hostWith(token, sessions, nil).ID(), "Mcp-Protocol-Version", sessions); status != http.StatusAccepted {
		n.t.Fatalf("the response got %d %s", status, text)
	}
}

// What a stateless host can declare.
const (
	showsForms = `{"elicitation":{}}`
	takesTasks = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
)

// A rawHost speaks the stateless revision by hand: the SDK knows nothing of tasks.
type rawHost struct {
	n                   *node
	token, capabilities string
}

// An rpcReply has the fields of every result that a rawHost gets.
type rpcReply struct {
	text  string
	Error struct {
		Code    int
		Message string
	}
	Result struct {
		ResultType, RequestState      string
		TaskID, Status, StatusMessage string
		InputRequests                 map[string]struct{ Params mcp.ElicitParams }
		Result                        struct {
			StructuredContent json.RawMessage
			IsError           bool
		}
	}
}

func (h rawHost) send(method, name, params string) rpcReply {
	h.n.t.Helper()
	_, text := h.n.request("POST", "/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s,"_meta":{
		"io.modelcontextprotocol/protocolVersion":%q,"io.modelcontextprotocol/clientCapabilities":%s}}}`, method, params, stateless, h.capabilities),
		"Authorization", "Bearer "+h.token, "Mcp-Protocol-Version", stateless, "Mcp-Method", method, "Mcp-Name", name)
	reply := decode[rpcReply](h.n.t, text)
	reply.text = text
	return reply
}

// call and task take the rest of the params in more.
func (h rawHost) call(tool, more string) rpcReply {
	h.n.t.Helper()
	return h.send("tools/call", tool, fmt.Sprintf(`"name":%q%s`, tool, more))
}

func (h rawHost) task(verb, id, more string) rpcReply {
	h.n.t.Helper()
	return h.send("tasks/"+verb, id, fmt.Sprintf(`"taskId":%q%s`, id, more))
}

// await polls until a task has a status.
func (h rawHost) await(id, status string) (reply rpcReply) {
	h.n.t.Helper()
	eventually(h.n.t, "the task is "+status, func() bool {
		reply = h.task("get", id, "").want(h.n.t, "complete")
		return reply.Result.Status == status
	})
	return reply
}

// accepting returns the params that send back a filled form.
func accepting(key, content string) string {
	return fmt.Sprintf(`,"inputResponses":{%q:{"action":"accept","content":%s}}`, key, content)
}

func (r rpcReply) want(t *testing.T, resultType string, parts ...string) rpcReply {
	t.Helper()
	if r.Result.ResultType != resultType {
		t.Fatalf("got %.1000s, want a result of the type %s", r.text, resultType)
	}
	wantParts(t, r.text, parts...)
	return r
}

func (r rpcReply) wantError(t *testing.T, code int, parts ...string) {
	t.Helper()
	if r.Error.Code != code {
		t.Fatalf("got %.1000s, want the error %d", r.text, code)
	}
	wantParts(t, r.text, parts...)
}

// keyOf returns the key of the form that asks a question, or "".
func (r rpcReply) keyOf(text string) string {
	for key, request := range r.Result.InputRequests {
		if request.Params.Message == text {
			return key
		}
	}
	return ""
}

// firstPause returns the id of the question that is a run's first step. One that expires
// at once may never be seen pending.
func firstPause(run string) string { return run + "-1-1" }
