package mcpdoor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/jsonvalue"
)

// MCP takes only objects as args and results. Other values travel under these names.
const (
	argsName   = "args"
	resultName = "result"
)

// describe returns a tool as MCP lists it, and whether its args are wrapped.
func describe(t call.Tool, name string) (tool mcp.Tool, wrappedArgs bool) {
	tool = mcp.Tool{Name: name, Description: t.Description, RawInputSchema: t.InputSchema}
	if t.ReadOnly {
		tool.Annotations.ReadOnlyHint = new(true)
	}
	if len(t.Key) > 0 {
		tool.Annotations.IdempotentHint = new(true)
	}

	switch shapeOf(t.InputSchema) {
	case neverObject:
		tool.RawInputSchema, wrappedArgs = wrap(argsName, t.InputSchema), true
	case maybeObject:
		tool.RawInputSchema = with(t.InputSchema, "type", `"object"`)
	case alwaysObject:
	}

	switch shapeOf(t.OutputSchema) {
	case neverObject:
		tool.RawOutputSchema = wrap(resultName, t.OutputSchema)
	case alwaysObject:
		tool.RawOutputSchema = t.OutputSchema
	case maybeObject: // whether a result is wrapped depends on its value, so no schema fits
	}
	tool.RawInputSchema, tool.RawOutputSchema = spellOut(tool.RawInputSchema), spellOut(tool.RawOutputSchema)
	return tool, wrappedArgs
}

// Check returns why MCP cannot serve a tool, if it cannot.
func Check(t call.Tool) error {
	tool, _ := describe(t, t.Address)
	return mcp.ValidateParamHeaderAnnotations(&tool)
}

// spellOut writes the schemas true and false of a schema's properties as objects. The
// TypeScript client rejects the whole list of tools for one of them.
func spellOut(schema json.RawMessage) json.RawMessage {
	var keywords, properties map[string]json.RawMessage
	if json.Unmarshal(schema, &keywords) != nil || json.Unmarshal(keywords["properties"], &properties) != nil {
		return schema
	}
	changed := false
	for name, property := range properties {
		if object, ok := map[string]string{"true": `{}`, "false": `{"not":{}}`}[string(property)]; ok {
			properties[name], changed = json.RawMessage(object), true
		}
	}
	if !changed {
		return schema
	}
	text, _ := jsonvalue.Marshal(properties) // all of it is JSON
	return with(schema, "properties", string(text))
}

// A shape is what the type at the top of a schema says of its values.
type shape int

const (
	maybeObject shape = iota
	alwaysObject
	neverObject
)

func shapeOf(schema json.RawMessage) shape {
	var keywords map[string]json.RawMessage
	_ = json.Unmarshal(schema, &keywords) // no schema names no type
	switch types := string(keywords["type"]); {
	case types == `"object"`:
		return alwaysObject
	case types != "" && !strings.Contains(types, `"object"`):
		return neverObject
	}
	return maybeObject
}

// with returns a schema, which may be absent, with a keyword set.
func with(schema json.RawMessage, keyword, value string) json.RawMessage {
	keywords := map[string]json.RawMessage{}
	_ = json.Unmarshal(schema, &keywords) // the catalog holds only objects
	keywords[keyword] = json.RawMessage(value)
	text, _ := jsonvalue.Marshal(keywords) // all of it is JSON
	return text
}

// wrap returns the schema of an object that holds one value. With an id of its own,
// the inner schema stays the root of its references.
func wrap(name string, schema json.RawMessage) json.RawMessage {
	if bytes.Contains(schema, []byte(`"$ref"`)) && !bytes.Contains(schema, []byte(`"$id"`)) {
		schema = with(schema, "$id", `"urn:meshd:`+jsonvalue.Digest(schema)+`"`)
	}
	return fmt.Appendf(nil, `{"type":"object","properties":{%q:%s},"required":[%[1]q]}`, name, schema)
}
