package mcpdoor

import (
	"context"
	"reflect"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/expose/internal/web"
)

// anyTool takes every call, so that a name that is unknown gets the same answer as
// one that is not granted, and as on the other doors. No host sees it, and no tool
// can have its name.
const anyTool = "*"

// A table is the door's tools at one moment.
type table struct {
	source []call.Tool
	byName map[string]entry
}

type entry struct {
	address     string
	wrappedArgs bool
	typed       bool // it is listed with an output schema
}

// Refresh takes in the gate's tools, and tells the hosts if they have changed. Each
// must have passed [Check], or the library panics.
func (d *Door) Refresh() {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	t := &table{source: d.gate.Tools(), byName: map[string]entry{}}
	if old := d.tools.Load(); old != nil && reflect.DeepEqual(old.source, t.source) {
		return
	}
	served := []server.ServerTool{{Tool: mcp.NewTool(anyTool), Handler: d.call}}
	names := Names(t.source)
	for _, source := range t.source {
		tool, wrapped := describe(source, names[source.Address])
		t.byName[tool.Name] = entry{address: source.Address, wrappedArgs: wrapped, typed: tool.RawOutputSchema != nil}
		served = append(served, server.ServerTool{Tool: tool, Handler: d.call})
	}
	d.tools.Store(t)
	d.server.SetTools(served...)
}

// lookUp finds a tool by name. The gate has a new tool a moment before the door is told,
// and a caller may have learnt of it through another door.
func (d *Door) lookUp(name string) (entry, bool) {
	if e, ok := d.tools.Load().byName[name]; ok {
		return e, true
	}
	d.Refresh()
	e, ok := d.tools.Load().byName[name]
	return e, ok
}

func (d *Door) filterTools(ctx context.Context, _ any, _ *mcp.ListToolsRequest, result *mcp.ListToolsResult) {
	caller, tools := web.From[exchange](ctx).caller, d.tools.Load()
	result.Tools = slices.DeleteFunc(slices.Clone(result.Tools), func(t mcp.Tool) bool {
		e, ok := tools.byName[t.Name]
		return !ok || !d.gate.Allows(caller, e.address)
	})
	if len(result.Tools) > 0 { // or there can be no run to steer
		result.Tools = append(result.Tools, runTools()...)
	}
}

func (d *Door) routeCall(ctx context.Context, _ any, req *mcp.CallToolRequest) {
	web.From[exchange](ctx).name, req.Params.Name = req.Params.Name, anyTool
}
