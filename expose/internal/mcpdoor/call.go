package mcpdoor

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/expose/internal/web"
	"github.com/meshd/meshd/internal/jsonvalue"
)

// call handles tools/call. Every failure is a result, so that a model can read it.
func (d *Door) call(ctx context.Context, in mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	req, refusal := d.request(web.From[exchange](ctx), in)
	if refusal != nil {
		return failure("", refusal), nil
	}
	run, err := d.gate.Start(ctx, req)
	if err == nil {
		run, err = call.Follow(ctx, d.gate, req.Caller, run, d.reporter(ctx, in))
	}
	switch {
	case err != nil:
		return failure(run.ID, web.LostTrack(run, err)), nil
	case run.Error != nil:
		return failure(run.ID, run.Error), nil
	}
	return success(run), nil
}

func (d *Door) request(x *exchange, in mcp.CallToolRequest) (call.Request, *call.Error) {
	tool, ok := d.tools.Load().byName[x.name]
	if !ok || !d.gate.Allows(x.caller, tool.address) {
		return call.Request{}, call.NoTool(x.name)
	}
	req := call.Request{Tool: tool.address, Caller: x.caller, Key: in.Header.Get("Idempotency-Key")}
	if string(in.Params.RawArguments) != "null" {
		req.Args = in.Params.RawArguments
	}
	if tool.wrappedArgs {
		var wrapper map[string]json.RawMessage
		if json.Unmarshal(req.Args, &wrapper) != nil || wrapper[argsName] == nil {
			return req, call.Errorf(call.InvalidArgs, "%s takes its input as the argument %q", x.name, argsName)
		}
		req.Args = wrapper[argsName]
	}
	if key := x.Params.Meta.Key; key != nil && string(key) != "null" && (json.Unmarshal(key, &req.Key) != nil || req.Key == "") {
		return req, call.Errorf(call.InvalidArgs, "%s needs a string that is not empty; give it one, or leave it out", web.MetaKey)
	}
	var refusal *call.Error
	req.Context, refusal = web.ParseContext(x.Params.Meta.Context)
	return req, refusal
}

// reporter returns a visitor that sends a run's events and questions as progress.
// All that is new goes in one notification, since the library drops those of a burst.
func (d *Door) reporter(ctx context.Context, in mcp.CallToolRequest) func(call.Run) bool {
	var progress float64
	var asked []call.Pause
	return func(run call.Run) bool {
		if in.Params.Meta == nil || in.Params.Meta.ProgressToken == nil {
			return true
		}
		var lines []string
		for _, e := range run.Events {
			lines = append(lines, e.String())
		}
		for _, p := range run.Pending {
			if !slices.ContainsFunc(asked, func(old call.Pause) bool { return old.ID == p.ID }) {
				lines = append(lines, "run "+run.ID+" waits for an answer: "+p.Text)
			}
		}
		asked = run.Pending
		if len(lines) > 0 {
			progress += float64(len(lines))
			note := mcp.NewProgressNotification(in.Params.Meta.ProgressToken, progress, nil, new(strings.Join(lines, "\n")))
			_ = d.server.SendProgressNotificationToClient(ctx, note) // progress may be lost
		}
		return true
	}
}

// success gives a result both as structured content and as text: the JSON of the
// former, or a string as it is.
func success(run call.Run) *mcp.CallToolResult {
	structured := run.Result
	if !jsonvalue.IsObject(structured) {
		structured = slices.Concat([]byte(`{"`+resultName+`":`), run.Result, []byte("}"))
	}
	text, isString := jsonvalue.Text(run.Result)
	if !isString {
		text = string(structured)
	}
	result := mcp.NewToolResultText(text)
	result.RawStructuredContent = structured
	result.Meta = &mcp.Meta{AdditionalFields: map[string]any{web.MetaRun: run.ID}}
	return result
}

func failure(run string, e *call.Error) *mcp.CallToolResult {
	result := mcp.NewToolResultError(e.Error())
	result.Meta = &mcp.Meta{AdditionalFields: map[string]any{web.MetaError: e}}
	if run != "" {
		result.Meta.AdditionalFields[web.MetaRun] = run
	}
	return result
}
