package main

import (
	"context"
	"strings"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/engine"
	"github.com/meshd/meshd/internal/address"
)

func (c *cli) showRun(ctx context.Context, node call.Service, ref call.Ref, run call.Run, _ []string) error {
	d, err := operateOn[engine.Detail](ctx, node, address.Inspect, ref)
	switch {
	case err == nil:
		d.ID, d.Tool = run.ID, run.Tool // as this node names them
	case call.AsError(err).Code == call.NotFound:
		d.Run = run // on a peer where it is no operator, it learns what a caller does
	default:
		return err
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
