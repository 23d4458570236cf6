package store

import (
	"fmt"
	"runtime/debug"
)

type write struct {
	apply func(*Tx) error
	err   error
	done  chan struct{}
}

// run turns a panic into an error, since it would otherwise strike whichever goroutine
// commits the group, with the transaction still open.
func (w *write) run(tx *Tx) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a write panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return w.apply(tx)
}

// Write runs apply in a transaction and returns once that is on disk. If apply
// fails, its changes are undone and Write returns its error. After any other
// error the changes may or may not have been stored.
//
// Writes that arrive during a commit share the next one, each within a
// savepoint. They run one at a time, so apply must not wait for anything.
func (s *Store) Write(apply func(*Tx) error) error {
	w := &write{apply: apply, done: make(chan struct{})}
	s.mu.Lock()
	s.queue = append(s.queue, w)
	s.mu.Unlock()

	select {
	case <-w.done:
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		s.commitQueue()
	}
	return w.err
}

// commitQueue commits all writes that wait. Its caller holds the turn.
func (s *Store) commitQueue() {
	s.mu.Lock()
	group := s.queue
	s.queue = nil
	s.mu.Unlock()
	if len(group) == 0 {
		return
	}

	err := s.commit(group)
	if err != nil {
		// This fails if SQLite has rolled back already.
		_, _ = s.tx.Exec("ROLLBACK")
	}
	for _, w := range group {
		if err != nil {
			// This replaces a write's own error too, which may rest on what
			// another write of the group had changed.
			w.err = fmt.Errorf("write to the store: %w", err)
		}
		close(w.done)
	}
}

func (s *Store) commit(group []*write) error {
	if _, err := s.tx.Exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	for _, w := range group {
		if _, err := s.tx.Exec("SAVEPOINT write"); err != nil {
			return err
		}
		if w.err = w.run(s.tx); w.err != nil {
			if _, err := s.tx.Exec("ROLLBACK TO write"); err != nil {
				return w.err // it took the whole transaction with it, as a full disk does
			}
		}
		if _, err := s.tx.Exec("RELEASE write"); err != nil {
			return err
		}
	}
	_, err := s.tx.Exec("COMMIT")
	return err
}
