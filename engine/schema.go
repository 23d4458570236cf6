package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/meshd/meshd/internal/jsonvalue"
)

// maxFaults is how many violations of a schema one error lists.
const maxFaults = 5

// A schema is a compiled JSON Schema. The nil schema accepts everything.
type schema struct {
	compiled *jsonschema.Schema
}

func compileSchema(text json.RawMessage) (*schema, error) {
	if text == nil {
		return nil, nil
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil || !jsonvalue.IsObject(text) {
		return nil, errors.New(`needs a JSON Schema, such as { type: "object", properties: { ... } }`)
	}
	const name = "meshd:///schema"
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // a $ref reads no file and no URL
	if err := c.AddResource(name, doc); err != nil {
		return nil, err
	}
	compiled, err := c.Compile(name)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = invalid.Err
	}
	if err != nil {
		return nil, fmt.Errorf("is not a valid JSON Schema: %s; correct it, with all that a $ref needs inside it", faults(err))
	}
	return &schema{compiled}, nil
}

// validate returns how value, which must be JSON, departs from the schema.
func (s *schema) validate(value json.RawMessage) error {
	if s == nil {
		return nil
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(value))
	if err == nil {
		err = s.compiled.Validate(doc)
	}
	if err != nil {
		return errors.New(faults(err))
	}
	return nil
}

// forbids reports whether the schema plainly allows no property of that name.
func (s *schema) forbids(name string) bool {
	return s != nil && s.compiled.AdditionalProperties == false && s.compiled.Properties[name] == nil && len(s.compiled.PatternProperties) == 0
}

// faults flattens the library's tree of causes into one line.
func faults(err error) string {
	root, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err.Error()
	}
	var leaves []string
	for queue := []*jsonschema.ValidationError{root}; len(queue) > 0 && len(leaves) < maxFaults; queue = queue[1:] {
		if fault := queue[0]; len(fault.Causes) == 0 {
			leaves = append(leaves, clip(strings.TrimPrefix(fault.Error(), "at '': ")))
		}
		queue = append(queue, queue[0].Causes...)
	}
	slices.Sort(leaves)
	return strings.Join(slices.Compact(leaves), "; ")
}
