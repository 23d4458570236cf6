package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/meshd/meshd/call"
)

// The two eras of MCP.
const (
	stateless = "2026-07-28"
	sessions  = "2025-11-25"
)

// An outcome is what a client got for a call, by either protocol.
type outcome struct {
	run  string
	text string    // the result, or the error
	code call.Code // of a failure
	err  error     // of the protocol or the connection

	status call.Status // of the run, in a handle or the reply of a run tool
	more   string      // MCP's further texts
}

func (o outcome) want(t *testing.T, text string) outcome {
	t.Helper()
	if o.err != nil || o.code != "" || o.text != text {
		t.Fatalf("got %.500s (error: %v), want %.500s", o.text, o.err, text)
	}
	return o
}

func (o outcome) wantCode(t *testing.T, code call.Code, parts ...string) outcome {
	t.Helper()
	if o.code != code || !strings.HasPrefix(o.text, string(code)+": ") {
		t.Fatalf("got %.500s (code: %s, error: %v), want %s", o.text, o.code, o.err, code)
	}
	wantParts(t, o.text, parts...)
	return o
}

func codeIn(metadata map[string]any) call.Code {
	failure, _ := metadata["meshd/error"].(map[string]any)
	code, _ := failure["code"].(string)
	return call.Code(code)
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if b != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+string(b))
	}
	return http.DefaultTransport.RoundTrip(r)
}

// A host is the official Go SDK's MCP client.
type host struct {
	*mcp.ClientSession
	ctx context.Context
}

func (n *node) host(token string) host { return n.hostWith(token, stateless, nil) }

func (n *node) hostWith(token, era string, opts *mcp.ClientOptions) host {
	n.t.Helper()
	return n.hostOver(bearer(token), era, opts)
}

func (n *node) hostOver(transport http.RoundTripper, era string, opts *mcp.ClientOptions) host {
	n.t.Helper()
	ctx := testContext(n.t)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, opts).Connect(ctx,
		&mcp.StreamableClientTransport{Endpoint: n.url + "/mcp", HTTPClient: &http.Client{Transport: transport}, MaxEventSize: 64 << 20},
		&mcp.ClientSessionOptions{ProtocolVersion: era})
	check(n.t, err)
	n.t.Cleanup(func() { session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != era {
		n.t.Fatalf("the node speaks %s, want %s", got, era)
	}
	return host{session, ctx}
}

func (h host) call(name, args, key string) outcome {
	params := &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(args)}
	if key != "" {
		params.Meta = mcp.Meta{"meshd/key": key}
	}
	return h.send(params)
}

func (h host) send(params *mcp.CallToolParams) outcome {
	result, err := h.CallTool(h.ctx, params)
	if err != nil {
		return outcome{err: err}
	}
	return outcomeOfResult(result)
}

func outcomeOfResult(result *mcp.CallToolResult) outcome {
	o := outcome{text: result.Content[0].(*mcp.TextContent).Text, code: codeIn(result.Meta)}
	o.run, _ = result.Meta["meshd/run"].(string)
	if status, ok := result.Meta["meshd/status"].(string); ok {
		o.status = call.Status(status)
	}
	for _, content := range result.Content[1:] {
		o.more += content.(*mcp.TextContent).Text + "\n"
	}
	if result.IsError != (o.code != "") && o.status == "" {
		o.err = fmt.Errorf("isError is %v with the code %q", result.IsError, o.code)
	}
	return o
}

// tools returns the names of the listed tools, apart from the run tools.
func (h host) tools(t *testing.T) []string {
	t.Helper()
	return slices.DeleteFunc(h.allTools(t), func(name string) bool { return slices.Contains(runTools, name) })
}

var runTools = []string{"meshd_answer", "meshd_cancel", "meshd_wait"}

func (h host) allTools(t *testing.T) (names []string) {
	t.Helper()
	for tool, err := range h.Tools(h.ctx, nil) {
		check(t, err)
		names = append(names, tool.Name)
	}
	return names
}

// An agent is the official Go SDK's A2A client.
type agent struct {
	*a2aclient.Client
	ctx context.Context
}

func (n *node) card(address, token string) (*a2a.AgentCard, error) {
	path := "/.well-known/agent-card.json"
	if address != "" {
		path = "/a2a/" + address + path
	}
	return agentcard.NewResolver(&http.Client{Transport: bearer(token)}).Resolve(n.t.Context(), n.url+path)
}

// agent connects to the agent of a tool, or with no address to that of the node.
func (n *node) agent(address, token string) agent {
	n.t.Helper()
	ctx := testContext(n.t)
	card, err := n.card(address, token)
	check(n.t, err)
	client, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithJSONRPCTransport(&http.Client{Transport: bearer(token)}))
	check(n.t, err)
	return agent{client, ctx}
}

func message(id, args string) *a2a.SendMessageRequest {
	return &a2a.SendMessageRequest{Message: &a2a.Message{ID: id, Role: a2a.MessageRoleUser, Parts: a2a.ContentParts{a2a.NewDataPart(json.RawMessage(args))}}}
}

func (a agent) call(id, args string) outcome { return a.send(message(id, args)) }

func (a agent) send(req *a2a.SendMessageRequest) outcome {
	reply, err := a.SendMessage(a.ctx, req)
	if err != nil {
		return refusalOf(err)
	}
	return outcomeOf(reply.(*a2a.Task))
}

func refusalOf(err error) outcome {
	if refusal, ok := errors.AsType[*a2a.Error](err); ok {
		return outcome{text: refusal.Message, code: codeIn(refusal.Details), err: err}
	}
	return outcome{err: err}
}

// begin starts a task and does not wait for it.
func (a agent) begin(t *testing.T, id, args string) a2a.TaskID {
	t.Helper()
	req := message(id, args)
	req.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
	reply, err := a.SendMessage(a.ctx, req)
	check(t, err)
	return reply.(*a2a.Task).ID
}

func outcomeOf(task *a2a.Task) outcome {
	o := outcome{run: string(task.ID)}
	if m := task.Status.Message; m != nil {
		o.text, o.code = m.Parts[0].Text(), codeIn(m.Metadata)
		return o
	}
	part := task.Artifacts[0].Parts[0]
	if o.text = part.Text(); part.Data() != nil {
		var data []byte
		data, o.err = json.Marshal(part.Data())
		o.text = string(data)
	}
	return o
}

// request makes a plain HTTP request. Headers are names and values in turn.
func (n *node) request(method, path, body string, headers ...string) (status int, text string) {
	n.t.Helper()
	req, err := http.NewRequestWithContext(testContext(n.t), method, n.url+path, strings.NewReader(body))
	check(n.t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	check(n.t, err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	check(n.t, err)
	return resp.StatusCode, string(reply)
}

// rawMCP makes a stateless tools/call with no client in between to round or refuse.
func (n *node) rawMCP(tool, args string, headers ...string) (status int, text string) {
	n.t.Helper()
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{
		"io.modelcontextprotocol/protocolVersion":%q,"io.modelcontextprotocol/clientCapabilities":{}}}}`, tool, args, stateless)
	return n.request("POST", "/mcp", body, append(headers, "Mcp-Protocol-Version", stateless, "Mcp-Method", "tools/call", "Mcp-Name", tool)...)
}

// rawA2A is the same for SendMessage.
func (n *node) rawA2A(address, id, args string, headers ...string) (status int, text string) {
	n.t.Helper()
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"data":%s}]}}}`, id, args)
	return n.request("POST", "/a2a/"+address, body, append(headers, "A2A-Version", "1.0")...)
}
