package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/address"
)

// cancelWait is how long cancel waits to show the run as it ended.
const cancelWait = 10 * time.Second

func (c *cli) runs() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "Inspect and steer runs",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say what to do: list, show, wait, cancel, answer or release")
		},
	}
	c.remoteFlag(cmd)

	var caller call.Caller
	cmd.PersistentFlags().StringVar(&caller.Tenant, "tenant", "", "the `TENANT` of a run on a peer, if it is not the default")
	// onRun makes a command whose first word is a run's id, and gives it that run.
	onRun := func(use, short string, work func(context.Context, call.Service, call.Ref, call.Run, []string) error) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " ")),
			RunE: c.action(func(ctx context.Context, words []string) error {
				if words[0] == "" {
					return usagef("the run's id is empty; `meshd runs list` shows the ids")
				}
				node, err := c.node()
				if err != nil {
					return err
				}
				ref := call.Ref{ID: words[0], Caller: caller}
				run, err := node.Watch(ctx, ref, 0)
				if err != nil {
					return err
				}
				return work(ctx, node, ref, run, words[1:])
			}),
		}
	}

	var pause string
	answer := onRun("answer ID JSON", "Answer a paused run's question", func(ctx context.Context, node call.Service, ref call.Ref, run call.Run, words []string) error {
		return c.answerRun(ctx, node, ref, run, pause, words[0])
	})
	answer.Flags().StringVar(&pause, "pause", "", "the question's `ID`, if there is more than one")

	cmd.AddCommand(
		c.listRuns(),
		onRun("show ID", "Show a run with its steps and its log", c.showRun),
		onRun("wait ID", "Wait until a run ends or pauses", func(ctx context.Context, node call.Service, ref call.Ref, run call.Run, _ []string) error {
			return c.await(ctx, node, ref.Caller, run)
		}),
		onRun("cancel ID", "Stop a run and the calls that it has under way", c.cancelRun),
		answer,
		onRun("release ID", "Free an ended run's business key, so that its work can be asked for again", c.releaseRun),
	)
	return cmd
}

func (c *cli) listRuns() *cobra.Command {
	var q call.Query
	var limit int
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the node's runs, newest first",
		Args:  cobra.NoArgs,
		RunE: c.action(func(ctx context.Context, _ []string) error {
			if limit < 1 {
				return usagef("--limit needs a number of 1 or more")
			}
			node, err := c.node()
			if err != nil {
				return err
			}
			runs, total := []call.Run{}, 0
			for more := true; more; more = q.Before != "" && len(runs) < limit {
				q.Limit = limit - len(runs)
				page, err := node.List(ctx, q)
				if err != nil {
					return err
				}
				runs, total, q.Before = append(runs, page.Runs...), page.Total, page.Next
			}
			if q.Before != "" {
				defer c.notef("These are the newest %d of %d; raise --limit for more.", len(runs), total)
			}
			if c.json {
				return printJSON(c, runs)
			}
			rows := [][]string{{"ID", "TOOL", "STATUS", "STARTED"}}
			for _, r := range runs {
				rows = append(rows, []string{r.ID, r.Tool, outcome(r.Status, r.Error), r.CreatedAt.Local().Format(time.DateTime)})
			}
			c.printTable(rows, "There are no such runs.")
			return nil
		}),
	}
	cmd.Flags().StringVar((*string)(&q.Status), "status", "", "only runs with this `STATUS`")
	cmd.Flags().StringArrayVar(&q.Tools, "tool", nil, "only runs of the tool at this `ADDRESS`")
	cmd.Flags().StringVar(&q.ThreadID, "thread", "", "only runs of this `THREAD`")
	cmd.Flags().IntVar(&limit, "limit", call.MaxPage, "list at most `N` runs")
	return cmd
}

func outcome(status call.Status, err *call.Error) string {
	if status == call.Failed && err != nil {
		return string(status) + " (" + string(err.Code) + ")"
	}
	return string(status)
}

func (c *cli) cancelRun(ctx context.Context, node call.Service, ref call.Ref, run call.Run, _ []string) error {
	if err := node.Cancel(ctx, ref); err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, cancelWait)
	defer cancel()
	// A run that is slow to stop is shown as it stands.
	run, _ = call.Follow(patience, node, ref.Caller, run, func(call.Run) bool { return true })
	run.Events = nil
	switch {
	case c.json:
		return printJSON(c, run)
	case run.Status == call.Aborted:
		c.printf("run %s is aborted", run.ID)
	case run.Status.Ended():
		c.printf("run %s had %s already", run.ID, run.Status)
	default:
		c.printf("run %s has been told to stop, and has not yet", run.ID)
	}
	return nil
}

func (c *cli) answerRun(ctx context.Context, node call.Service, ref call.Ref, run call.Run, pause, text string) error {
	answer, err := readJSON("the answer", text, call.MaxResult)
	switch {
	case err != nil:
		return err
	case pause == "" && len(run.Pending) != 1:
		return usagef("run %s has %d questions pending; see them with `meshd runs show`, and name one with --pause", run.ID, len(run.Pending))
	case pause == "":
		pause = run.Pending[0].ID
	}
	if err := node.Answer(ctx, ref, call.Answer{Pause: pause, Value: answer}); err != nil {
		return err
	}
	if run, err = node.Watch(ctx, ref, 0); err != nil {
		return err
	}
	run.Events = nil
	return c.await(ctx, node, ref.Caller, run)
}

func (c *cli) releaseRun(ctx context.Context, node call.Service, ref call.Ref, _ call.Run, _ []string) error {
	result, err := operateOn[map[string]bool](ctx, node, address.Release, ref)
	switch {
	case err != nil:
		return err
	case c.json:
		return printJSON(c, result)
	case result["freed"]:
		c.printf("the business key of run %s is free", ref.ID)
	default:
		c.printf("run %s holds no business key", ref.ID)
	}
	return nil
}
