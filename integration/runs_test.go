package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/runtree"
)

// hubAndSite starts a hub, and a site that has no port and dials it. The site's
// workflow ship books an order, has it signed off, and calls finish, which fails.
func (c *cluster) hubAndSite(operator bool) (hub, site *node) {
	hub = c.node("hub", c.hub()+c.trust("site"), workflow("order", `phase("Order"); return await call("site/ship", args);`))
	site = c.withFuncs(c.node("site", c.spoke()+fmt.Sprintf("expose: {mesh: [ship]}\npeers: {hub: {keys: [%s], allow: [ship], operator: %t}}", c.key("hub"), operator),
		workflow(`ship key: ["id"]`, `await call("book", args.id); await checkpoint("Ship " + args.id + "?", { ask: args.ask }); return await call("finish");`),
		workflow("finish", `throw new Error("out of boxes");`)))
	site.editConfig(strings.TrimPrefix(site.url, "http://"), "off")
	start(hub)
	site.launch()
	hub.awaitPeer("site", "up")
	return hub, site
}

// paused calls a tool from the command line, and returns the id of its run, which asks.
func (n *node) paused(tool, args string, flags ...string) string {
	n.t.Helper()
	return decode[call.Run](n.t, n.cli(append([]string{"call", tool, "--json", "--args", args}, flags...)...).want(n.t, 3).stdout).ID
}

func (n *node) listed(flags ...string) (ids []string) {
	n.t.Helper()
	for _, run := range decode[[]call.Run](n.t, n.cli(append([]string{"runs", "list", "--json"}, flags...)...).want(n.t, 0).stdout) {
		ids = append(ids, run.ID)
	}
	slices.Sort(ids)
	return ids
}

func TestOperatorSteersAnOutboundOnlySiteFromItsHub(t *testing.T) {
	c := newCluster(t)
	hub, site := c.hubAndSite(true)
	order := hub.paused("order", `{"id": 1, "ask": "operator"}`)
	ship := hub.listed("--node", "site", "--status", "paused")[0]
	hub.cli("runs", "show", ship).want(t, 0, "Ship 1?", "meshd runs answer "+ship+" yes")
	asked := time.Now().Truncate(time.Millisecond)
	hub.cli("runs", "answer", ship, "true").want(t, 1, "out of boxes")
	hub.cli("runs", "wait", order).want(t, 1, "out of boxes")

	shown := hub.cli("runs", "show", order).want(t, 0).stdout
	drawn := regexp.MustCompile(`after \S+|run \S+|\d+-\d+-\d+ \S+`).ReplaceAllString(shown, "_")
	wantParts(t, drawn, `
order
├─ phase: Order
└─ call site/ship  failed (SCRIPT_ERROR) _  _
`, `
   ├─ call book  completed _  _
   ├─ checkpoint Ship 1?  completed _
   │  answered true by hub/meshd:operator at _
   └─ call finish  failed (SCRIPT_ERROR) _  _
`)
	child := decode[runtree.Run](t, hub.cli("runs", "show", order, "--json").want(t, 0).stdout).Steps[0].Child
	if at := child.Steps[1].AnsweredAt; child.ID != ship || at.Before(asked) || at.After(time.Now()) {
		t.Errorf("the tree has run %s, answered at %v; want %s, answered after %v", child.ID, at, ship, asked)
	}

	site.write("workflows/finish.js", workflow("finish", `return "shipped";`))
	site.terminate()
	site.awaitExit()
	hub.awaitPeer("site", "down")
	hub.cli("runs", "show", order).want(t, 0, "steps not shown: site is out of reach")
	site.launch()
	hub.awaitPeer("site", "up")
	hub.cli("runs", "resume", order).want(t, 0, `"shipped"`)
	hub.cli("runs", "resume", ship).want(t, 1, "is completed")
	c.world.wantEntries(t, "1")

	hub.cli("call", "site/ship", "--args", `{"id": 1, "ask": "operator"}`).want(t, 0, "made before")
	hub.cli("runs", "release", ship).want(t, 0, "is free")
	again := hub.paused("site/ship", `{"id": 1, "ask": "operator"}`)
	c.world.wantEntries(t, "1", "1")
	hub.cli("runs", "cancel", again).want(t, 0, "is aborted")

	inThread := hub.paused("site/ship", `{"id": 2}`, "--context", `{"threadId": "t"}`)
	hub.cli("runs", "cancel", "--thread", "t", "--node", "site").want(t, 0, inThread+" is aborted")
	wantList(t, "the site's aborted runs", hub.listed("--node", "site", "--status", "aborted"), again, inThread)
}

func TestOperatorOfAHubIsNoneAtASiteUnlessItSaysSo(t *testing.T) {
	c := newCluster(t)
	hub, _ := c.hubAndSite(false)
	order := hub.paused("order", `{"id": 1, "ask": "operator"}`)
	ship := hub.listed("--tool", "site/ship")[0]
	for _, args := range [][]string{
		{"list", "--node", "site"}, {"cancel", "--thread", "t", "--node", "site"}, {"resume", ship}, {"release", ship},
	} {
		hub.cli(append([]string{"runs"}, args...)...).want(t, 1, "FORBIDDEN", "operator: true")
	}
	for _, id := range []string{order, ship} {
		hub.cli("runs", "answer", id, "true").want(t, 1, "FORBIDDEN")
		if shown := hub.cli("runs", "show", id).want(t, 0, "status  paused", "steps not shown: you are no operator at site").stdout; strings.Contains(shown, "book") {
			t.Errorf("the site's steps are shown:\n%s", shown)
		}
	}

	// What any caller may do is left.
	hub.cli("runs", "answer", hub.paused("site/ship", `{"id": 2, "ask": "user"}`), "yes").want(t, 1, "out of boxes")
	hub.cli("runs", "cancel", order).want(t, 0, "is aborted")
}

func TestOperatorReachesASiteTwoHopsAway(t *testing.T) {
	c := newCluster(t)
	operatedBy := func(peer string) string {
		return fmt.Sprintf("  %s: {keys: [%s], allow: ['**'], operator: true}\n", peer, c.key(peer))
	}
	desk := c.node("desk", exposeAll+c.spoke()+c.trust("hub"), workflow("top", `return await call("hub/middle");`))
	hub := c.node("hub", exposeAll+c.hub()+c.trust("site")+operatedBy("desk"), workflow("middle", `return await call("site/bottom");`))
	site := c.node("site", exposeAll+c.spoke()+"peers:\n"+operatedBy("hub"), workflow("bottom", `return await checkpoint("Go?", { ask: "operator" });`))
	start(hub, site, desk)
	desk.awaitTool("hub/site/bottom")

	top := desk.paused("top", "{}")
	bottom := desk.listed("--node", "hub/site")[0]
	desk.cli("runs", "answer", bottom, "yes").want(t, 0, "true")
	desk.cli("runs", "wait", top).want(t, 0, "true")
	wantInOrder(t, desk.cli("runs", "show", top).want(t, 0).stdout,
		"\n└─ call hub/middle  completed", "\n   └─ call site/bottom  completed", "run "+bottom, "\n      └─ checkpoint Go?", "answered true by ")
	desk.cli("runs", "list", "--node", "hub/nowhere").want(t, 1, "NOT_FOUND", "no peer of hub")
}

func TestRunsCancelOfAThreadLetsUndosFinish(t *testing.T) {
	c := newCluster(t)
	n := c.withFuncs(c.node("n", "",
		workflow("trip", `await call("book", args, { undo: () => call("book-and-hold", -args) }); await call("ask", args);`),
		workflow("ask", `await Promise.all([checkpoint("Window?"), checkpoint("Meal?")]);`)))
	start(n)
	trip, other := n.paused("trip", "1", "--context", `{"threadId": "t"}`), n.paused("ask", "2", "--context", `{"threadId": "u"}`)
	n.cli("runs", "answer", other, "true").want(t, 2, "2 questions", "--pause", "Window?", "Meal?")
	n.cli("runs", "cancel", trip, "--thread", "t").want(t, 2)

	check(t, n.api().Cancel(t.Context(), call.Ref{ID: trip}))
	c.world.awaitHold(t)
	last := n.paused("ask", "3", "--context", `{"threadId": "t"}`)
	cancelled := background(func() output { return n.cli("runs", "cancel", "--thread", "t") })
	n.awaitRun("ask", call.Aborted)
	c.world.release()
	if got, want := receive(t, "the cancel", cancelled).want(t, 0).stdout, fmt.Sprintf("run %s is aborted\nrun %s is aborted\n", last, trip); got != want {
		t.Errorf("the cancel printed %q, want %q", got, want)
	}
	n.awaitRun("book-and-hold", call.Completed)
	wantList(t, "the paused runs", n.listed("--status", "paused"), other)
}
