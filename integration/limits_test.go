package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/meshd/meshd/call"
)

// unhurried lifts the limit on a turn, which the race detector would use up.
const unhurried = "scripts: {turnTimeout: 10m}\n"

func TestLargeResultCrossesAHop(t *testing.T) {
	t.Parallel()
	// Each line differs, so parts that were swapped or repeated would show.
	const lines, width = 12 << 10, 1 << 10
	script := workflow("big", fmt.Sprintf(`return Array.from({ length: %d }, (_, i) => String(i).padEnd(%d, ".") + "é").join("");`, lines, width-2))
	var want strings.Builder
	for i := range lines {
		fmt.Fprint(&want, i, strings.Repeat(".", width-2-len(fmt.Sprint(i))), "é")
	}

	for name, bus := range map[string]func(*cluster) string{
		"through a hub": (*cluster).hub,
		"through a server with a small max_payload": func(c *cluster) string {
			c.startNATS(&server.Options{MaxPayload: 64 << 10})
			return c.spoke()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			a := c.node("a", exposeAll+c.spoke()+c.trust("b"))
			start(a, c.node("b", exposeAll+unhurried+bus(c)+c.trust("a"), script))
			a.awaitTool("b/big")
			a.agent("b/big", "").call("m1", `{}`).want(t, want.String())
		})
	}
}

func TestLargeIntegerKeepsItsDigits(t *testing.T) {
	c := newCluster(t)
	a, b, _ := c.chain(idle,
		workflow(`outer key: ["id"]`, `const inner = await call("c/inner", args); await call("c/hold"); return { id: args.id, inner };`),
		workflow("inner", `return [typeof args.id, args.id, args.id + 2n];`))
	const args, want = `{"id":9007199254740993}`, `{"id":9007199254740993,"inner":["bigint",9007199254740993,9007199254740995]}`

	h := a.host("")
	reply := background(func() outcome { return h.call("b__outer", args, "k") })
	c.world.awaitHold(t)
	b.restart()
	c.world.release()
	receive(t, "the reply", reply).want(t, want)

	_, byMCP := a.rawMCP("b__outer", args)
	wantParts(t, byMCP, `"structuredContent":`+want)
	_, byA2A := a.rawA2A("b/outer", "m1", args)
	wantParts(t, byA2A, `"data":`+want)
	a.cli("call", "b/outer", "--args", args).want(t, 0, "9007199254740993", "9007199254740995")
	b.wantRuns("outer", 1)

	// As a float64, the neighbour would be the same number.
	h.call("b__outer", `{"id":9007199254740992}`, "k").wantCode(t, call.KeyConflict)
}

func TestInputPastALimitIsRefused(t *testing.T) {
	c := newCluster(t)
	a := c.node("a", exposeAll+c.spoke()+c.trust("b"))
	b := c.node("b", exposeAll+unhurried+c.hub()+c.trust("a"), idle,
		workflow("bulky", `return "x".repeat(args.size - 2);`),
		workflow("deep", `let v = 0; for (let i = 0; i < 201; i++) v = [v]; return v;`),
		workflow("sender", `await call("idle", "x".repeat(4 << 20));`))
	start(a, b)
	a.awaitTool("b/idle")
	h := a.host("")
	sized := func(size int) string { return `{"x":"` + strings.Repeat("x", size-8) + `"}` }
	nested := func(depth int) string {
		return `{"x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}

	h.call("b__idle", sized(call.MaxArgs+1), "k").wantCode(t, call.TooLarge, "4194304")
	h.call("b__idle", nested(call.MaxNesting+1), "k").wantCode(t, call.TooLarge, "200")
	h.call("b__idle", `{}`, strings.Repeat("k", call.MaxKey+1)).wantCode(t, call.TooLarge, "key")
	h.send(&mcp.CallToolParams{Name: "b__idle", Meta: mcp.Meta{"meshd/context": map[string]string{"threadId": strings.Repeat("t", call.MaxContext+1)}}}).
		wantCode(t, call.TooLarge, "context")
	a.agent("b/idle", "").call("k", sized(call.MaxArgs+1)).wantCode(t, call.TooLarge)
	a.write("args.json", sized(call.MaxArgs+1))
	a.cli("call", "b/idle", "--args", "@args.json", "--json").want(t, 1, `"code": "TOO_LARGE"`)
	for _, args := range []string{sized(20 << 20), nested(20_000)} {
		for _, send := range []func() (int, string){
			func() (int, string) { return a.rawMCP("b__idle", args, "Expect", "100-continue") },
			func() (int, string) { return a.rawA2A("b/idle", "k", args, "Expect", "100-continue") },
		} {
			if status, text := send(); status != http.StatusRequestEntityTooLarge || !strings.Contains(text, "TOO_LARGE") {
				t.Errorf("got %d %.200s, want 413 and TOO_LARGE", status, text)
			}
		}
	}
	b.wantRuns("idle", 0)

	h.call("b__bulky", fmt.Sprintf(`{"size":%d}`, call.MaxResult+1), "").wantCode(t, call.TooLarge, "result")
	h.call("b__deep", `{}`, "").wantCode(t, call.TooLarge, "200")
	h.call("b__sender", `{}`, "").wantCode(t, call.TooLarge, "sender.js:2")

	// What is just within the limits goes through, and the refusals used up no key.
	h.call("b__idle", sized(call.MaxArgs), "k").want(t, `{"result":null}`)
	h.call("b__idle", nested(call.MaxNesting), "").want(t, `{"result":null}`)

	a.write("workflows/long.js", workflow("long", "//"+strings.Repeat("x", 1<<20)))
	a.cli("check").want(t, 2, "long.js", "TOO_LARGE")
}

type runaway struct{ body, want string }

func TestRunawayScriptsFailAlone(t *testing.T) {
	t.Parallel()
	t.Run("time", func(t *testing.T) {
		wantToFailAlone(t, "turnTimeout: 3s", map[string]runaway{
			"loop":  {"let n = 0;\nwhile (true) n = Math.abs(n);", "loop.js:4: the script computed for"},
			"regex": {"\n/(a+)+$/.test('a'.repeat(64) + 'b');", "regex.js:4: the script computed for"},
		})
	})
	t.Run("space", func(t *testing.T) {
		wantToFailAlone(t, "turnTimeout: 10m, memoryMb: 32", map[string]runaway{
			"recursion": {"\nconst f = (n) => f(n + 1) + 1; f(0);", "recursion.js:4: InternalError: stack overflow"},
			"bomb":      {"const all = [];\nwhile (true) all.push(new ArrayBuffer(4 << 20));", "bomb.js:4: the script ran out of its 32 MB"},
		})
	})
}

func wantToFailAlone(t *testing.T, limits string, runaways map[string]runaway) {
	c := newCluster(t)
	scripts := []string{workflow("healthy", `return "fine";`)}
	for name, r := range runaways {
		scripts = append(scripts, workflow(name, `await call("hold");`+"\n"+r.body))
	}
	n := c.withFuncs(c.node("n", exposeAll+"scripts: {"+limits+"}\n", scripts...))
	start(n)
	h := n.host("")

	replies := map[string]<-chan outcome{}
	for name := range runaways {
		replies[name] = background(func() outcome { return h.call(name, `{}`, "") })
		c.world.awaitHold(t)
	}
	c.world.release()
	for name, r := range runaways {
		h.call("healthy", `{}`, "").want(t, "fine")
		receive(t, name, replies[name]).wantCode(t, call.ScriptError, r.want)
	}
	h.call("healthy", `{}`, "").want(t, "fine")
}

func TestEndlessLoopHoldsUpNoOtherCall(t *testing.T) {
	c := newCluster(t)
	n := c.node("n", exposeAll+"scripts: {turnTimeout: 1h}\nshutdownTimeout: 2s\n", workflow("spin", "for (;;);"), workflow("healthy", `return "fine";`))
	start(n)
	for range 3 {
		n.cli("call", "spin", "--detach").want(t, 0)
	}
	n.host("").call("healthy", `{}`, "").want(t, "fine")

	// Nor does it hold up the node's end.
	n.terminate()
	if status := n.awaitExit(); status != 0 {
		t.Errorf("exit status %d, want 0", status)
	}
}
