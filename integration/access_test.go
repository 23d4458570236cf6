package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/meshd/meshd/call"
)

func TestHostAndOriginAreChecked(t *testing.T) {
	c := newCluster(t)
	n := c.node("n", exposeAll+"publicUrl: https://mesh.example.com/base\n", idle)
	start(n)
	operator := []string{"Authorization", "Bearer " + n.api().Token}
	doors := map[string]func(headers ...string) (int, string){
		"MCP":  func(h ...string) (int, string) { return n.rawMCP("idle", `{}`, h...) },
		"A2A":  func(h ...string) (int, string) { return n.rawA2A("idle", "m1", `{}`, h...) },
		"card": func(h ...string) (int, string) { return n.request("GET", "/.well-known/agent-card.json", "", h...) },
		"API": func(h ...string) (int, string) {
			return n.request("GET", "/api/v1/runs", "", append(h, operator...)...)
		},
	}
	for _, tc := range []struct {
		header, value string
		want          int
	}{
		{"Host", "localhost:1234", http.StatusOK},
		{"Host", "mesh.example.com", http.StatusOK},
		{"Host", "other.example.com", http.StatusForbidden},
		{"Host", "localhost.example.com", http.StatusForbidden},
		{"Origin", n.url, http.StatusOK},
		{"Origin", "https://mesh.example.com", http.StatusOK},
		{"Origin", "https://other.example.com", http.StatusForbidden},
		{"Origin", "http://127.0.0.1:1", http.StatusForbidden},
		{"Origin", "null", http.StatusForbidden},
	} {
		for door, send := range doors {
			if status, text := send(tc.header, tc.value); status != tc.want {
				t.Errorf("%s with %s: %s got %d %.200s, want %d", door, tc.header, tc.value, status, text, tc.want)
			}
		}
	}

	card, err := n.card("idle", "")
	check(t, err)
	if got, want := card.SupportedInterfaces[0].URL, "https://mesh.example.com/base/a2a/idle"; got != want {
		t.Errorf("the card points at %s, want %s", got, want)
	}
	if status, _ := n.request("GET", "/api/v1/runs", ""); status != http.StatusUnauthorized {
		t.Errorf("the API gives an anonymous caller %d, want 401", status)
	}
}

func TestClientsGetOnlyWhatTheyWereGranted(t *testing.T) {
	c := newCluster(t)
	n := c.node("n", `
expose: {mcp: [read, write], a2a: [read]}
clients:
  reader: {token: "${READER}", allow: [read, internal]}
  writer: {token: writer-token, allow: ["**"]}
  nobody: {token: nobody-token}
  ops: {token: ops-token, operator: true}
`, workflow("read", ""), workflow("write", ""), workflow("internal", ""), workflow("snoop", `return await call("meshd/describe");`))
	n.env = []string{"READER=reader-token"}
	start(n)

	for _, header := range []string{"", "Bearer ", "Bearer wrong", "Basic reader-token"} {
		mcpStatus, _ := n.rawMCP("read", `{}`, "Authorization", header)
		a2aStatus, text := n.rawA2A("read", "m1", `{}`, "Authorization", header)
		if mcpStatus != http.StatusUnauthorized || a2aStatus != http.StatusUnauthorized || !strings.Contains(text, "UNAUTHENTICATED") {
			t.Errorf("%q got %d and %d %s, want 401", header, mcpStatus, a2aStatus, text)
		}
	}
	card, err := n.card("", "")
	check(t, err)
	if len(card.Skills) != 0 || len(card.SecuritySchemes) != 1 {
		t.Errorf("with no token the card is %+v, want no skill and the way to present a token", card)
	}

	reader := n.host("reader-token")
	wantList(t, "the reader's tools", reader.tools(t), "read")
	wantList(t, "the writer's tools", n.host("writer-token").tools(t), "read", "write")
	wantList(t, "the tools of a client with no grant", n.host("nobody-token").tools(t))
	for _, name := range []string{"write", "internal", "meshd__describe"} {
		reader.call(name, `{}`, "").wantCode(t, call.NotFound)
	}
	_, text := n.rawA2A("write", "m1", `{}`, "Authorization", "Bearer writer-token")
	wantParts(t, text, "NOT_FOUND")
	n.wantRuns("write", 0)

	for _, body := range []string{`{"tool": "read"} junk`, `{"tool": "read", "kye": "k"}`} {
		if status, text := n.request("POST", "/api/v1/runs", body, "Authorization", "Bearer ops-token"); status != http.StatusBadRequest {
			t.Errorf("%s got %d %s, want 400", body, status, text)
		}
	}
	remote := func(token string, args ...string) output {
		return runMeshd(t, t.TempDir(), []string{"MESHD_TOKEN=" + token}, append(args, "--url", n.url)...)
	}
	remote("writer-token", "call", "write").want(t, 1, "FORBIDDEN")
	remote("writer-token", "runs", "list").want(t, 1, "FORBIDDEN")
	remote("ops-token", "call", "internal").want(t, 0)
	remote("ops-token", "call", "snoop").want(t, 1, "NOT_FOUND") // a script does not inherit an operator's rights
	n.cli("runs", "list").want(t, 0, "internal")                 // with the node's own token, and READER not set

	if log := n.log.String(); strings.Contains(log, "-token") {
		t.Errorf("a token shows in the log:\n%s", log)
	}
}

func TestTenantsAreApart(t *testing.T) {
	c := newCluster(t)
	a := c.node("a", exposeAll+c.spoke()+c.trust("b")+`
clients:
  one: {token: one, allow: ["**"], tenant: acme}
  two: {token: two, allow: ["**"]}
  three: {token: three, allow: ["**"], tenant: globex}
`)
	b := c.node("b", exposeAll+c.hub()+fmt.Sprintf("peers: {a: {keys: [%s], allow: ['*'], tenants: [default, 'ac*']}}\n", c.key("a")),
		workflow(`refund key: ["id"]`, `return context.tenant;`))
	start(a, b)
	a.awaitTool("b/refund")

	a.host("one").call("b__refund", `{"id": 1}`, "").want(t, "acme")
	a.host("two").call("b__refund", `{"id": 1}`, "").want(t, "default")
	a.host("three").call("b__refund", `{"id": 1}`, "").wantCode(t, call.Forbidden, "globex")
	a.host("two").send(&mcp.CallToolParams{Name: "b__refund", Arguments: map[string]int{"id": 1}, Meta: mcp.Meta{"meshd/context": map[string]string{"tenant": "acme"}}}).
		wantCode(t, call.Forbidden)
	a.cli("call", "b/refund", "--args", `{"id": 1}`, "--context", `{"tenant": "acme"}`).want(t, 0, "acme", "made before")
	b.wantRuns("refund", 2)

	// An operator of a is only a caller at b.
	own := decode[call.Run](t, a.cli("call", "b/refund", "--args", `{"id": 2}`, "--json").want(t, 0).stdout)
	a.cli("runs", "show", own.ID).want(t, 0, "completed")
	a.cli("runs", "release", own.ID).want(t, 1, "FORBIDDEN")
}

func TestOperatorOfAPeerIsOneOnlyIfListed(t *testing.T) {
	c := newCluster(t)
	a := c.node("a", exposeAll+c.hub()+c.trust("b"))
	b := c.node("b", c.spoke()+fmt.Sprintf("peers: {a: {keys: [%s], operator: true}}\n", c.key("a")), workflow(`idle key: ["id"]`, "await sleep(0);"))
	start(a, b)
	a.awaitPeer("b", "up")

	run := decode[call.Run](t, b.cli("call", "idle", "--args", `{"id": 1}`, "--json").want(t, 0).stdout)
	a.cli("runs", "show", "b."+run.ID).want(t, 0, "completed", "sleep")
	a.cli("runs", "release", "b."+run.ID).want(t, 0, "is free")
	a.cli("runs", "release", "b."+run.ID).want(t, 0, "holds no business key")
	a.cli("call", "b/meshd/describe").want(t, 0, `"name": "b"`)
	b.cli("call", "a/meshd/describe").want(t, 1, "NOT_FOUND")
	_, text := a.rawA2A("b/idle", "m1", `{}`)
	wantParts(t, text, "NOT_FOUND")
}
