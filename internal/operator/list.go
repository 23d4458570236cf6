package operator

import (
	"context"
	"math"
	"slices"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/address"
)

// Runs returns the newest runs that a query selects, however many pages that takes.
func (c Client) Runs(ctx context.Context, q call.Query, limit int) (call.Page, error) {
	q.Caller = c.Caller
	all := call.Page{Runs: []call.Run{}}
	for more := true; more; more = all.Next != "" && len(all.Runs) < limit {
		q.Before, q.Limit = all.Next, min(limit-len(all.Runs), call.MaxPage)
		page, err := c.List(ctx, q)
		if err != nil {
			return call.Page{}, err
		}
		all = call.Page{Runs: append(all.Runs, page.Runs...), Total: page.Total, Next: page.Next}
	}
	return all, nil
}

// CancelThread cancels the unfinished runs of a thread, on this node or on the one that
// [call.Query.Node] would name, and returns them as they stood before.
func (c Client) CancelThread(ctx context.Context, node, thread string) ([]call.Run, error) {
	page, err := c.Runs(ctx, call.Query{Node: node, ThreadID: thread}, math.MaxInt)
	if err != nil {
		return nil, err
	}
	// A run's calls share its thread. They are left to the run, which knows which of
	// them are undos and must finish.
	live := slices.DeleteFunc(page.Runs, func(r call.Run) bool { return r.Status.Ended() })
	called := map[string]bool{}
	for _, run := range live {
		d, err := c.Inspect(ctx, run.ID)
		if err != nil {
			return nil, err
		}
		for _, s := range d.Steps {
			called[address.BareID(s.Run)] = true
		}
	}
	roots := slices.DeleteFunc(live, func(r call.Run) bool { return called[address.BareID(r.ID)] || address.IsReserved(r.Tool) })
	for _, run := range roots {
		if err := c.Cancel(ctx, c.Ref(run.ID)); err != nil {
			return nil, err
		}
	}
	return roots, nil
}
