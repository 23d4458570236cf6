package store

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// open returns a store that has a table of notes for the tests to write to.
func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	mustWrite(t, s, exec(`CREATE TABLE IF NOT EXISTS notes (text TEXT PRIMARY KEY, json BLOB) STRICT`))
	return s
}

func exec(statement string, args ...any) func(*Tx) error {
	return func(tx *Tx) error {
		_, err := tx.Exec(statement, args...)
		return err
	}
}

func note(text string) func(*Tx) error { return exec(`INSERT INTO notes (text) VALUES (?)`, text) }

func mustWrite(t *testing.T, s *Store, apply func(*Tx) error) {
	t.Helper()
	if err := s.Write(apply); err != nil {
		t.Fatal(err)
	}
}

func mustClose(t *testing.T, s *Store) {
	t.Helper()
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
}

func notes(r *Reader) ([]string, error) {
	return Collect(r.Query(`SELECT text FROM notes ORDER BY text`), Column[string])
}

func wantNotes(t *testing.T, r *Reader, want ...string) {
	t.Helper()
	if got, err := notes(r); err != nil || !slices.Equal(got, want) {
		t.Errorf("notes = %q, %v; want %q", got, err, want)
	}
}

func TestDataSurvivesInAFolderOfAnyName(t *testing.T) {
	for _, name := range []string{"plain", "my café", "a#b", "a?mode=memory", "100%", "a%20b"} {
		t.Run(name, func(t *testing.T) {
			if runtime.GOOS == "windows" && strings.Contains(name, "?") {
				t.Skip("Windows has no such names")
			}
			t.Chdir(t.TempDir())
			if err := os.Mkdir(name, 0o700); err != nil {
				t.Fatal(err)
			}
			s := open(t, name)
			mustWrite(t, s, note("kept"))
			mustClose(t, s)
			wantNotes(t, open(t, name).Read(), "kept")

			if all, err := os.ReadDir("."); err != nil || len(all) != 1 {
				t.Errorf("beside the folder: %v, %v; want nothing else", all, err)
			}
		})
	}
}

func TestTheWriterSyncsEveryCommit(t *testing.T) {
	s := open(t, t.TempDir())
	const full = "2"
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": full, "fullfsync": "1"} {
		var got string
		mustWrite(t, s, func(tx *Tx) error { return tx.Query("PRAGMA " + pragma).Scan(&got) })
		if got != want {
			t.Errorf("%s = %s, want %s", pragma, got, want)
		}
	}
}

func TestOnlyTheOwnerCanReadTheDatabase(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	dir := t.TempDir()
	open(t, dir)
	for _, name := range []string{"meshd.db", "meshd.db-wal"} {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has the mode %v, want -rw-------", name, info.Mode())
		}
	}
}

func wantRefusal(t *testing.T, dir, want string) {
	t.Helper()
	if _, err := Open(t.Context(), dir); !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("error = %v, want one with %q", err, want)
	}
}

func TestASecondOpenIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	for range 2 { // a refusal must leave the lock in place
		wantRefusal(t, dir, "another node is using")
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	mustWrite(t, s, exec(`INSERT INTO migrations (version_id, is_applied) VALUES (9999, 1)`))
	mustClose(t, s)
	for range 2 { // a refusal must give the lock back
		wantRefusal(t, dir, "upgrade meshd")
	}
}

func TestAFileThatIsNoDatabaseIsRefused(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "meshd.db"), []byte(strings.Repeat("junk", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, dir, "open the store in "+dir)
}

func TestAClosedStoreRefusesWork(t *testing.T) {
	s := open(t, t.TempDir())
	wantNotes(t, s.Read())
	mustClose(t, s)
	err := s.Write(func(*Tx) error {
		t.Error("a write ran")
		return nil
	})
	if err == nil {
		t.Error("Write succeeded")
	}
	if _, err := notes(s.Read()); err == nil {
		t.Error("a read succeeded")
	}
}

func TestJSONColumn(t *testing.T) {
	s := open(t, t.TempDir())
	mustWrite(t, s, exec(`INSERT INTO notes VALUES ('value', ?), ('nil', ?)`, JSON(new(int64(1<<53+1))), JSON[int64](nil)))
	for _, tt := range []struct {
		name, note string
		want       int64
		err        error
	}{
		{"a value comes back", "value", 1<<53 + 1, nil},
		{"NULL changes nothing", "nil", -1, nil},
		{"no row is an error", "absent", -1, sql.ErrNoRows},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := int64(-1)
			err := s.Read().Query(`SELECT json FROM notes WHERE text = ?`, tt.note).Scan(JSON(&got))
			if got != tt.want || !errors.Is(err, tt.err) {
				t.Errorf("got %d, %v; want %d, %v", got, err, tt.want, tt.err)
			}
		})
	}
}
