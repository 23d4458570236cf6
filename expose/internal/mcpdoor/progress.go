package mcpdoor

import (
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/meshd/meshd/call"
)

// A progress turns the states of a run into notifications.
type progress struct {
	token mcp.ProgressToken // nil if the host wants none
	lines int
	asked []call.Pause
}

// next returns the events and new questions of a state, if it has any. All go in one
// notification, since the library drops those of a burst.
func (p *progress) next(run call.Run) (note mcp.ProgressNotification, ok bool) {
	if p.token == nil {
		return note, false
	}
	var lines []string
	for _, e := range run.Events {
		lines = append(lines, e.String())
	}
	for _, q := range run.Pending {
		if !includes(p.asked, q.ID) {
			lines = append(lines, waitsFor(run, q))
		}
	}
	p.asked = run.Pending
	p.lines += len(lines)
	return mcp.NewProgressNotification(p.token, float64(p.lines), nil, new(strings.Join(lines, "\n"))), len(lines) > 0
}

func waitsFor(run call.Run, q call.Pause) string {
	return "run " + run.ID + " waits for an answer from the " + string(q.Ask) + ": " + q.Text
}

func includes(questions []call.Pause, id string) bool {
	return slices.ContainsFunc(questions, func(q call.Pause) bool { return q.ID == id })
}
