package store

import (
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
)

// writeAsGroup has the writes arrive, in order, while another is being committed,
// and returns their errors. It must be called in a synctest bubble.
func writeAsGroup(s *Store, writes ...func(*Tx) error) []error {
	var wg sync.WaitGroup
	release := make(chan struct{})
	hold := func(*Tx) error {
		<-release
		return nil
	}
	errs := make([]error, 1+len(writes))
	for i, apply := range append([]func(*Tx) error{hold}, writes...) {
		wg.Go(func() { errs[i] = s.Write(apply) })
		synctest.Wait()
	}
	close(release)
	wg.Wait()
	return errs[1:]
}

func TestWritesThatWaitShareOneCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		errs := writeAsGroup(s, note("a"), note("b"), func(tx *Tx) error {
			wantNotes(t, &tx.Reader, "a", "b")
			wantNotes(t, s.Read()) // none is committed yet
			return nil
		})
		if err := errors.Join(errs...); err != nil {
			t.Error(err)
		}
		wantNotes(t, s.Read(), "a", "b")
	})
}

func TestAFailedWriteUndoesOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		refusal := errors.New("refused")
		errs := writeAsGroup(s,
			note("before"),
			func(tx *Tx) error { return errors.Join(note("undone")(tx), refusal) },
			note("before"), // breaks a constraint
			note("later"),
		)
		if errs[0] != nil || !errors.Is(errs[1], refusal) || errs[2] == nil || errs[3] != nil {
			t.Errorf("errors = %v, want the second and the third to fail", errs)
		}
		wantNotes(t, s.Read(), "before", "later")
	})
}

func TestAPanicUndoesOnlyItsOwnWrite(t *testing.T) {
	s := open(t, t.TempDir())
	if err := s.Write(func(tx *Tx) error { panic(note("undone")(tx) == nil) }); err == nil {
		t.Error("the write was acknowledged")
	}
	mustWrite(t, s, note("next"))
	wantNotes(t, s.Read(), "next")
}

func TestALostTransactionFailsItsWholeGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		// Like a full disk, this conflict makes SQLite roll back everything.
		errs := writeAsGroup(s, note("a"), exec(`INSERT OR ROLLBACK INTO notes (text) VALUES ('a')`), note("b"))
		for i, err := range errs {
			if err == nil {
				t.Errorf("write %d was acknowledged", i)
			}
		}
		mustWrite(t, s, note("next"))
		wantNotes(t, s.Read(), "next")
	})
}

func TestEachConcurrentWriteIsReadableOnReturn(t *testing.T) {
	s := open(t, t.TempDir())
	var wg sync.WaitGroup
	for i := range 200 {
		wg.Go(func() {
			text := strconv.Itoa(i)
			if err := errors.Join(s.Write(note(text)), s.Read().Query(`SELECT text FROM notes WHERE text = ?`, text).Scan(&text)); err != nil {
				t.Errorf("note %d: %v", i, err)
			}
		})
	}
	wg.Wait()
}
