package a2adoor

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/expose/internal/web"
	"github.com/meshd/meshd/internal/jsonvalue"
)

// receive acts on a message: it starts a run, or answers a question of one.
func (d *Door) receive(ctx context.Context, x *exchange, in *a2a.SendMessageRequest) (call.Run, error) {
	switch {
	case in.Message == nil || in.Message.ID == "":
		return call.Run{}, call.Errorf(call.InvalidArgs, "the message needs a messageId, which is the call's key")
	case in.Config != nil && in.Config.PushConfig != nil:
		return call.Run{}, a2a.NewError(a2a.ErrPushNotificationNotSupported, "this agent sends no push notifications; stream or poll the task")
	case in.Message.TaskID != "":
		return d.answer(ctx, x, in.Message)
	}

	tool, err := d.pick(x)
	if err != nil {
		return call.Run{}, err
	}
	req := call.Request{Tool: tool.Address, Key: in.Message.ID, Caller: x.caller}
	if req.Args, err = content(x, in.Message, func(text string) (json.RawMessage, error) { return textArgs(tool, text) }); err != nil {
		return call.Run{}, err
	}
	var refusal *call.Error
	if req.Context, refusal = web.ParseContext(x.meta(web.MetaContext)); refusal != nil {
		return call.Run{}, refusal
	}
	req.Context.ThreadID = cmp.Or(in.Message.ContextID, req.Context.ThreadID)
	return d.gate.Start(ctx, req)
}

// pick returns the tool that a message is for. The gate has the last word on it.
func (d *Door) pick(x *exchange) (call.Tool, error) {
	skill, _ := jsonvalue.Text(x.meta("skill"))
	if address := cmp.Or(x.address, skill); address != "" {
		tool, _ := d.tool(x.caller, address)
		return tool, nil
	}
	if tools := d.tools(x.caller); len(tools) == 1 {
		return tools[0], nil
	}
	return call.Tool{}, call.Errorf(call.InvalidArgs, "name one of the card's skills in metadata.skill, or send the message to /a2a/<address>")
}

// content returns a message's data part, or else what fromText makes of its text.
func content(x *exchange, m *a2a.Message, fromText func(string) (json.RawMessage, error)) (json.RawMessage, error) {
	var data []json.RawMessage
	for _, part := range x.Params.Message.Parts {
		if part.Data != nil {
			data = append(data, part.Data)
		}
	}
	var texts []string
	for _, part := range m.Parts {
		if part == nil {
			continue
		}
		if text, ok := part.Content.(a2a.Text); ok {
			texts = append(texts, string(text))
		}
	}
	switch {
	case len(data)+len(texts) < len(m.Parts):
		return nil, a2a.NewError(a2a.ErrUnsupportedContentType, "INVALID_ARGS: this agent takes no files; send a data part or text")
	case len(data) > 1 || len(m.Parts) == 0:
		return nil, call.Errorf(call.InvalidArgs, "the message needs one data part, or text")
	case len(data) == 1:
		return data[0], nil
	}
	return fromText(strings.Join(texts, "\n"))
}

// textArgs returns the args that a message of text alone stands for.
func textArgs(tool call.Tool, text string) (json.RawMessage, error) {
	var schema struct {
		Type       json.RawMessage
		Required   []string
		Properties map[string]struct{ Type json.RawMessage }
	}
	_ = json.Unmarshal(tool.InputSchema, &schema) // what has another form is of no help here
	const stringType = `"string"`
	switch {
	case tool.InputSchema == nil || string(schema.Type) == stringType:
		return jsonvalue.Marshal(text)
	case json.Valid([]byte(text)) && jsonvalue.IsObject([]byte(text)):
		return json.RawMessage(text), nil
	case len(schema.Required) == 1 && string(schema.Properties[schema.Required[0]].Type) == stringType:
		return jsonvalue.Marshal(map[string]string{schema.Required[0]: text})
	}
	return nil, call.Errorf(call.InvalidArgs, "%s takes structured args; send them as a data part, or as the text of a JSON object", tool.Address)
}

// answer takes a message for a task as the answer to the pause that it names.
func (d *Door) answer(ctx context.Context, x *exchange, m *a2a.Message) (call.Run, error) {
	ref := call.Ref{ID: string(m.TaskID), Caller: x.caller}
	run, err := d.gate.Watch(ctx, ref, 0)
	if err != nil {
		return run, rpcError(err, a2a.ErrTaskNotFound)
	}
	pause, named := jsonvalue.Text(x.meta(web.MetaPause))
	if !named {
		return run, a2a.NewError(a2a.ErrUnsupportedOperation,
			"a message for a task answers one of its questions; name that in metadata[\""+web.MetaPause+"\"], or leave out taskId to start a new task")
	}
	answer, err := content(x, m, func(text string) (json.RawMessage, error) {
		if json.Valid([]byte(text)) {
			return json.RawMessage(text), nil
		}
		return jsonvalue.Marshal(text)
	})
	if err != nil {
		return run, err
	}
	if err := d.gate.Answer(ctx, ref, call.Answer{Pause: pause, Value: answer}); err != nil {
		return run, err
	}
	return d.gate.Watch(ctx, ref, 0)
}
