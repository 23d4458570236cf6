package mesh_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/mesh"
)

// A ledger notes what its tools do.
type ledger struct {
	mu      sync.Mutex
	entries []string
	refused string
	mended  atomic.Bool
}

// tool returns "book", which notes the text that it is given, unless that is refused.
func (l *ledger) tool() mesh.Func {
	return function("book", func(_ context.Context, req call.Request) (string, error) {
		var entry string
		if err := json.Unmarshal(req.Args, &entry); err != nil {
			return "", err
		}
		return string(req.Args), l.note(entry)
	})
}

// effect returns a tool that notes its own name.
func (l *ledger) effect(name string) mesh.Func {
	return function(name, func(context.Context, call.Request) (string, error) { return "1", l.note(name) })
}

// flaky returns an effect that takes a second, and fails until the ledger is mended.
func (l *ledger) flaky(name string) mesh.Func {
	return function(name, func(context.Context, call.Request) (string, error) {
		time.Sleep(time.Second)
		if !l.mended.Load() {
			return "", errors.New("broken")
		}
		return "1", l.note(name)
	})
}

func (l *ledger) mend() { l.mended.Store(true) }

func (l *ledger) note(entry string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry == l.refused {
		return errors.New("refused")
	}
	l.entries = append(l.entries, entry)
	return nil
}

func (l *ledger) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.entries, " ")
}

func (l *ledger) refuse(entry string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused = entry
}

func (l *ledger) want(t *testing.T, entries string) {
	t.Helper()
	if got := l.String(); got != entries {
		t.Errorf("the ledger has %q, want %q", got, entries)
	}
}
