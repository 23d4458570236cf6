package main

import (
	"context"
	"strings"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/engine"
	"github.com/meshd/meshd/internal/address"
	"github.com/meshd/meshd/internal/jsonvalue"
)

func (c *cli) showRun(ctx context.Context, node call.Service, _ call.Ref, run call.Run, _ []string) error {
	// Of a run on a peer, this node learns only what a caller does.
	d := engine.Detail{Run: run}
	if address.BareID(run.ID) == run.ID {
		args, err := jsonvalue.Marshal(map[string]string{"id": run.ID})
		if err != nil {
			return err
		}
		if d, err = operate[engine.Detail](ctx, node, address.Inspect, args); err != nil {
			return err
		}
	}
	if c.json {
		return printJSON(c, d)
	}

	field := func(name, value string) {
		if value != "" {
			c.printf("%-8s%s", name, strings.ReplaceAll(value, "\n", "\n        "))
		}
	}
	field("run", d.ID)
	field("tool", d.Tool)
	field("status", string(d.Status))
	field("caller", d.Caller)
	field("tenant", d.Tenant)
	field("thread", d.ThreadID)
	field("started", d.CreatedAt.Local().Format(time.DateTime))
	if d.Status.Ended() {
		field("took", d.UpdatedAt.Sub(d.CreatedAt).String())
	}
	field("args", string(d.Args))
	field("result", string(d.Result))
	if d.Error != nil {
		field("error", d.Error.Error())
	}
	for _, p := range d.Pending {
		field("asks", p.Text+"\n(pause "+p.ID+", for the "+string(p.Ask)+")")
	}

	if len(d.Steps) > 0 {
		rows := [][]string{{"STEP", "STATUS", "TOOK", "RUN"}}
		for _, s := range d.Steps {
			var took string
			if !s.EndedAt.IsZero() {
				took = s.EndedAt.Sub(s.StartedAt).String()
			}
			rows = append(rows, []string{s.Kind + " " + s.Tool, outcome(s.Status, s.Error), took, s.Run})
		}
		c.printf("")
		c.printTable(rows, "")
	}
	if len(d.Events) > 0 {
		c.printf("")
	}
	for _, e := range d.Events {
		c.printf("%s  %s", e.At.Local().Format(time.TimeOnly), e)
	}
	return nil
}
