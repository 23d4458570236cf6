package engine

import (
	"context"
	"database/sql"
	"time"

	"github.com/meshd/meshd/internal/store"
	"github.com/meshd/meshd/internal/wait"
)

// sweepEvery is shorter than any wait for which a run is set aside, so a sweep always
// learns of a due time before it comes.
const sweepEvery = 2 * time.Second

// schedule resumes runs as they fall due. A run that had an owner when the node went
// down is due already, so recovery is the first sweep.
func (e *Engine) schedule(ctx context.Context) {
	for {
		next, err := e.sweep(e.now())
		if err != nil {
			e.cfg.Logger.Error("the store failed", "err", err)
		}
		if wait.For(ctx, e.cfg.Clock, e.cfg.Clock.Until(next)) != nil {
			return
		}
	}
}

// sweep resumes the runs that are due and returns when to sweep again.
func (e *Engine) sweep(now time.Time) (time.Time, error) {
	next, db := now.Add(sweepEvery), e.cfg.Store.Read()
	due, err := store.Collect(db.Query(`SELECT id FROM runs WHERE wake_at <= ? ORDER BY wake_at`, now.UnixMilli()), store.Column[string])
	if err != nil {
		return next, err
	}
	e.mu.Lock()
	for _, id := range due {
		e.resumeLocked(id)
	}
	e.mu.Unlock()

	var first sql.NullInt64
	err = db.Query(`SELECT min(wake_at) FROM runs WHERE wake_at > ?`, now.UnixMilli()).Scan(&first)
	if first.Valid {
		next = earliest(next, fromMillis(first.Int64))
	}
	return next, err
}

// earliest returns the earlier of two times, of which the zero time is never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
