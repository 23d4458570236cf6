package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/address"
	"github.com/meshd/meshd/internal/store"
)

// selected is the condition of a [call.Query], apart from its paging. A run that
// was given no thread is its own.
const selected = `
	FROM runs LEFT JOIN (
		SELECT run_id, max(thread) AS their_thread FROM joins WHERE caller = ?3 AND detached = 0 GROUP BY run_id
	) ON run_id = id AND caller <> ?3
	WHERE (?1 OR tenant = ?2 AND (caller = ?3 OR run_id IS NOT NULL))
		AND (?4 = 'null' OR tool IN (SELECT value FROM json_each(?4)))
		AND (?5 = '' OR status = ?5)
		AND (?6 = '' OR coalesce(their_thread, thread) = ?6 OR coalesce(their_thread, thread) = '' AND id = ?7)
		AND updated_at >= ?8`

// List implements [call.Service]. The query's Limit must be set.
func (e *Engine) List(_ context.Context, q call.Query) (call.Page, error) {
	page, err := list(e.cfg.Store.Read(), q)
	if err != nil {
		return call.Page{}, e.readError(err)
	}
	return page, nil
}

func list(db *store.Reader, q call.Query) (call.Page, error) {
	tools, err := json.Marshal(q.Tools)
	if err != nil {
		return call.Page{}, err
	}
	args := []any{
		q.Caller.Operator && q.Tools == nil, q.Caller.Tenant, q.Caller.String(),
		string(tools), string(q.Status), q.ThreadID, address.BareID(q.ThreadID), q.Since.UnixMilli(),
	}
	page := call.Page{Runs: []call.Run{}}
	if err := db.Query(`SELECT count(*)`+selected, args...).Scan(&page.Total); err != nil {
		return call.Page{}, err
	}

	const afterAll = "~" // sorts after every id
	rows, err := store.Collect(
		db.Query(`SELECT `+rowColumns+selected+` AND id < ?9 ORDER BY id DESC LIMIT ?10`, append(args, cmp.Or(q.Before, afterAll), q.Limit+1)...),
		func(r store.Row) (row, error) { return scanRow(r) })
	if err != nil {
		return call.Page{}, err
	}
	if len(rows) > q.Limit {
		rows = rows[:q.Limit]
		page.Next = rows[q.Limit-1].ID
	}
	for _, r := range rows {
		run, _, err := r.seenBy(db, q.Caller)
		if err != nil {
			return call.Page{}, err
		}
		page.Runs = append(page.Runs, run)
	}
	return page, nil
}

// A Detail is all that is kept of a run, for an operator.
type Detail struct {
	call.Run
	Caller string          `json:"caller,omitempty"`
	Tenant string          `json:"tenant,omitempty"`
	Args   json.RawMessage `json:"args,omitempty"`
	Steps  []Step          `json:"steps,omitzero"`
}

// A Step is an entry of a run's journal. One that has just begun may have none.
type Step struct {
	Kind      string      `json:"kind"`           // call, sleep, func or cancel
	Tool      string      `json:"tool,omitempty"` // that was called
	Run       string      `json:"run,omitempty"`  // that the call started
	Status    call.Status `json:"status"`
	Error     *call.Error `json:"error,omitempty"`
	StartedAt time.Time   `json:"startedAt"`
	EndedAt   time.Time   `json:"endedAt,omitzero"`
}

// Inspect returns a run with its args, its journal and all its events.
func (e *Engine) Inspect(id string) (Detail, error) {
	d, err := inspect(e.cfg.Store.Read(), id)
	if err != nil {
		return Detail{}, e.readError(err)
	}
	return d, nil
}

func inspect(db *store.Reader, id string) (d Detail, err error) {
	if d.Run, _, err = find(db, call.Ref{ID: id, Caller: call.Caller{Operator: true}}); err != nil {
		return d, err
	}
	if d.Events, err = readEvents(db, id, 0, d.Cursor); err != nil {
		return d, err
	}
	req, _, err := readRequest(db, id)
	if err != nil {
		return d, err
	}
	d.Caller, d.Tenant, d.Args, d.Steps = req.Caller.String(), req.Caller.Tenant, req.Args, []Step{}

	journal, err := readJournal(db, id)
	for _, n := range slices.Sorted(maps.Keys(journal)) {
		s := journal[n]
		d.Steps = append(d.Steps, Step{
			Kind: string(s.Kind), Tool: s.Target, Run: s.Child, Status: s.status(d.Status),
			Error: s.Err, StartedAt: s.Since, EndedAt: s.EndedAt,
		})
	}
	return d, err
}
