package mesh_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/jonboulle/clockwork"
)

// With a clock that stands still, a parent that lingered would outlast the shutdown.
func TestNodeStopsWithoutWaitingForAChildsQuestion(t *testing.T) {
	s := newSite(t, map[string]string{"job": `return call("child");`, "child": `return checkpoint("sure");`})
	var warnings strings.Builder
	s.opts.Clock = clockwork.NewFakeClock()
	s.opts.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	run := s.open().start(request("job", ""))
	sure := s.questions(run, "sure")[0]

	check(t, s.Close())
	if warnings.Len() > 0 {
		t.Errorf("the node warns: %s", &warnings)
	}
	s.open().agree(run, sure)
	s.wantResult(run, "true")
}
