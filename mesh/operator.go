package mesh

import (
	"encoding/json"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/address"
	"github.com/meshd/meshd/internal/jsonvalue"
)

// operate runs one of the operator's tools. They only read, so they leave no run.
func (n *Node) operate(req call.Request) (run call.Run, err error) {
	run = call.Run{Tool: req.Tool, Status: call.Completed}
	switch req.Tool {
	case address.Describe:
		run.Result, err = jsonvalue.Marshal(n.Describe())
	case address.Inspect:
		run.Result, err = n.inspect(req.Args)
	default:
		err = call.NoTool(req.Tool)
	}
	if err != nil {
		return call.Run{}, err
	}
	return run, nil
}

func (n *Node) inspect(args json.RawMessage) (json.RawMessage, error) {
	var run struct{ ID string }
	if json.Unmarshal(args, &run) != nil || run.ID == "" {
		return nil, call.Errorf(call.InvalidArgs, `%s needs the id of a run, as in {"id": "..."}`, address.Inspect)
	}
	detail, err := n.engine.Inspect(run.ID)
	if err != nil {
		return nil, err
	}
	return jsonvalue.Marshal(detail)
}
