package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A tsCall is one call by the official TypeScript clients, which check more of what they
// get than Go's and are the only ones that know tasks.
type tsCall struct {
	t   *testing.T
	in  io.Writer
	out *json.Decoder
}

func needTypeScript(t *testing.T) {
	if _, err := os.Stat("testdata/hosts/node_modules"); err != nil {
		t.Skip("`make hosts` installs the TypeScript clients")
	}
	if exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)").Run() != nil {
		t.Skip("the TypeScript clients need Node 20 or newer")
	}
}

// tsCall makes a call as a kind of host: session, stateless or task.
func (n *node) tsCall(t *testing.T, kind, tool, args string) tsCall {
	cmd := exec.CommandContext(testContext(t), "node", "testdata/hosts/host.js", kind, n.url+"/mcp", tool, args)
	cmd.Env, cmd.Stderr = []string{}, t.Output()
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	return tsCall{t, in, json.NewDecoder(out)}
}

// form waits for a question, and returns how to reply to it.
func (c tsCall) form(text string) (reply func(action, content string)) {
	c.t.Helper()
	var shown mcp.ElicitParams
	if err := c.out.Decode(&shown); err != nil || shown.Message != text {
		c.t.Fatalf("the host shows %q (error: %v), want %q", shown.Message, err, text)
	}
	return func(action, content string) {
		_, err := fmt.Fprintf(c.in, `{"action":%q,"content":%s}`+"\n", action, content)
		check(c.t, err)
	}
}

func (c tsCall) result() outcome {
	c.t.Helper()
	var result mcp.CallToolResult
	check(c.t, c.out.Decode(&result))
	return outcomeOfResult(&result)
}

func TestTypeScriptHostsShowEachForm(t *testing.T) {
	needTypeScript(t)
	n := newCluster(t).node("n", exposeAll, workflow(`survey output: { type: "array" }`, `
		const schema = { type: "object", required: ["n"], properties: {
			n: { type: "integer", minimum: 1, multipleOf: 2 },
			id: { type: "string", format: "uuid" },
			size: { oneOf: [{ const: "s", title: "Small" }] },
			tags: { type: "array", items: { enum: ["a", "b"] }, uniqueItems: true },
		} };
		return [await checkpoint("Pick", { kind: "select", choices: ["x", "y"] }), await checkpoint("Fill", { kind: "input", schema })];`))
	start(n)
	for _, kind := range []string{"session", "stateless", "task"} {
		c := n.tsCall(t, kind, "survey", `{}`)
		c.form("Pick")("accept", `{"answer":"y"}`)
		c.form("Fill")("accept", `{"n":2,"tags":["b"]}`)
		c.result().want(t, `{"result":["y",{"n":2,"tags":["b"]}]}`)
	}
}

func TestTypeScriptHostsTakeTheHandleOfATypedTool(t *testing.T) {
	needTypeScript(t)
	n := newCluster(t).node("n", exposeHastily, workflow(`slow output: { type: "object", required: ["n"] }`, `await sleep(1e9);`))
	start(n)
	for _, kind := range []string{"session", "stateless"} {
		n.tsCall(t, kind, "slow", `{}`).result().handle(t)
	}
}
