package main

import (
	"context"
	"strings"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/operator"
	"github.com/meshd/meshd/internal/runtree"
)

func (c *cli) showRun(ctx context.Context, node operator.Client, run call.Run) error {
	d := runtree.Gather(ctx, node, run)
	if ctx.Err() != nil {
		return exitStatus(exitFailed) // the tree would take every peer for away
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
	field("asks", c.questions(d.Run))

	if tree := d.Lines(); len(tree) > 0 {
		c.printf("\n%s\n%s", d.Tool, strings.Join(tree, "\n"))
	}
	if len(d.Events) > 0 {
		c.printf("")
	}
	for _, e := range d.Events {
		c.printf("%s  %s", e.At.Local().Format(time.TimeOnly), e)
	}
	return nil
}
