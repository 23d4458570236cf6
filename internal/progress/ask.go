package progress

import (
	"context"
	"slices"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/operator"
	"github.com/meshd/meshd/internal/question"
	"github.com/meshd/meshd/internal/terminal"
)

// An asker puts a run's questions to the person at the keyboard, one at a time.
type asker struct {
	node     operator.Client
	run      string
	screen   *terminal.Screen
	keyboard *terminal.Keyboard // nil if nobody is there, or they have left

	open *call.Pause
	// settled holds the questions that are done with, which a state of the run may yet
	// list. It is false for one that still waits, for someone else.
	settled map[string]bool
	// stray says that what is being typed was meant for a question that has gone.
	stray bool
}

func newAsker(node operator.Client, run string, screen *terminal.Screen, keyboard *terminal.Keyboard) *asker {
	return &asker{node: node, run: run, screen: screen, keyboard: keyboard, settled: map[string]bool{}}
}

// next returns the question to ask now, if there is one.
func (a *asker) next(pending []call.Pause) (call.Pause, bool) {
	for _, p := range pending {
		if _, done := a.settled[p.ID]; !done && a.open == nil && a.keyboard != nil {
			return p, true
		}
	}
	return call.Pause{}, false
}

// stuck reports whether nothing that was or will be done here can move the run on.
func (a *asker) stuck(pending []call.Pause) bool {
	return a.open == nil && !slices.ContainsFunc(pending, func(p call.Pause) bool { return a.settled[p.ID] })
}

func (a *asker) ask(p call.Pause) {
	a.stray = a.stray || len(a.settled) > 0 // such as a yes that was typed twice
	a.dropStray()
	a.open = &p
	a.screen.Printf("? %s\n", question.Describe(p))
	a.prompt()
}

func (a *asker) prompt() { a.screen.Printf("  %s> ", question.Prompt(*a.open)) }

// lines returns nil unless a question is open.
func (a *asker) lines() <-chan terminal.Line {
	if a.open == nil {
		return nil
	}
	return a.keyboard.Next()
}

// take answers the open question with a line, or asks again.
func (a *asker) take(ctx context.Context, line terminal.Line) {
	a.keyboard.Taken()
	if line.EOF {
		a.screen.Printf("\n")
		a.open, a.keyboard = nil, nil
		return
	}
	value, err := question.FromLine(*a.open, line.Text)
	if err != nil {
		a.screen.Printf("  %v\n", err)
		a.prompt()
		return
	}
	if err := a.node.Answer(ctx, a.node.Ref(a.run), call.Answer{Pause: a.open.ID, Value: value}); err != nil {
		a.refused(call.AsError(err))
		return
	}
	a.settled[a.open.ID], a.open = true, nil
}

func (a *asker) refused(why *call.Error) {
	a.screen.Printf("  %s\n", why.Message)
	switch why.Code {
	case call.KeyConflict, call.DeadlineExceeded: // another answer or the clock came first
		a.settled[a.open.ID], a.open = true, nil
	case call.Forbidden:
		a.settled[a.open.ID], a.open = false, nil
	default:
		a.prompt()
	}
}

// review withdraws the open question if the run no longer asks it.
func (a *asker) review(pending []call.Pause) {
	if a.open != nil && !slices.ContainsFunc(pending, func(p call.Pause) bool { return p.ID == a.open.ID }) {
		a.screen.Printf("\n  (the run no longer waits for this answer)\n")
		a.open, a.stray = nil, true
	}
}

// dropStray keeps a late yes from approving the next question, or reaching the shell.
func (a *asker) dropStray() {
	if a.stray {
		a.keyboard.Discard()
		a.stray = false
	}
}

func (a *asker) close() {
	if a.open != nil {
		a.screen.Printf("\n")
	}
	a.dropStray()
}
