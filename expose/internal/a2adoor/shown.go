package a2adoor

import (
	"context"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/expose/internal/web"
)

// maxShown keeps the memory of shown questions to a few megabytes.
const maxShown = 16384

// shown remembers which questions each caller last saw on a task, so that an answer
// that names none is not given to one that has since taken their place.
type shown struct{ ids *lru.Cache[viewer, []string] }

type viewer struct{ tenant, caller, task string }

func newShown() shown {
	ids, _ := lru.New[viewer, []string](maxShown) // only a size below 1 fails
	return shown{ids}
}

func viewerOf(task call.Ref) viewer { return viewer{task.Caller.Tenant, task.Caller.String(), task.ID} }

// note records that the request's caller is being shown a run, which it returns.
func (s shown) note(ctx context.Context, run call.Run) call.Run {
	var ids []string
	for _, p := range run.Pending {
		ids = append(ids, p.ID)
	}
	if ids != nil {
		s.ids.Add(viewerOf(call.Ref{ID: run.ID, Caller: web.From[exchange](ctx).caller}), ids)
	}
	return run
}

// missed reports whether a caller is known to have seen other questions, and not this one.
func (s shown) missed(task call.Ref, pause string) bool {
	ids, known := s.ids.Get(viewerOf(task))
	return known && !slices.Contains(ids, pause)
}

// forget is for a caller that has answered, and may learn of the next question by a push.
func (s shown) forget(task call.Ref) { s.ids.Remove(viewerOf(task)) }
