// Package store owns a node's database: its connections, its migrations and the
// commit of concurrent writes as a group. Statements live beside their callers.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver "sqlite"
)

//go:embed migrations/*.sql
var migrations embed.FS

// readers is how many reads run at once. Each connection has a page cache of
// its own, and reads are bound by the processor.
const readers = 4

// A Store is an open database. It is safe for concurrent use.
type Store struct {
	lock   *flock.Flock
	db     *sql.DB
	writer *sql.Conn
	reads  *Reader
	tx     *Tx

	turn  chan struct{} // held by the goroutine that commits a group
	mu    sync.Mutex
	queue []*write
}

// Open opens the database in a folder, creating and migrating it as needed. It
// fails if another node has the folder open.
func Open(ctx context.Context, dir string) (_ *Store, err error) {
	s := &Store{lock: flock.New(filepath.Join(dir, "lock")), turn: make(chan struct{}, 1)}
	switch locked, err := s.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data folder: %w", err)
	case !locked:
		return nil, fmt.Errorf("another node is using %s; stop it, or give this one a dataDir of its own", dir)
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), s.Close())
		}
	}()

	if s.db, err = openSQLite(filepath.Join(dir, "meshd.db")); err != nil {
		return nil, err
	}
	if err := migrate(ctx, s.db); err != nil {
		return nil, err
	}
	if s.writer, err = s.db.Conn(ctx); err != nil {
		return nil, err
	}
	s.reads = &Reader{prepare: s.db.PrepareContext}
	s.tx = &Tx{Reader{prepare: s.writer.PrepareContext}}
	return s, nil
}

func openSQLite(path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would make the file readable by all, and it holds args and results.
	f, err := os.OpenFile(path, os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := f.Close(); err != nil {
		return nil, err
	}
	dsn := url.URL{
		Scheme: "file",
		Path:   "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: url.Values{"_pragma": {
			"busy_timeout(10000)",
			"journal_mode(WAL)",
			"synchronous(FULL)",
			"fullfsync(ON)",      // on macOS, a plain fsync leaves data in the drive's cache
			"temp_store(MEMORY)", // savepoints need no temporary folder
			"journal_size_limit(67108864)",
		}}.Encode(),
	}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(readers + 1)
	db.SetMaxIdleConns(readers + 1)
	return db, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files, goose.WithTableName("migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	have, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if have > known {
		return fmt.Errorf("its format is %d and this meshd reads up to %d; upgrade meshd", have, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// Read returns the reader of committed data.
func (s *Store) Read() *Reader { return s.reads }

// Close waits for the group being committed and closes the database. Later
// reads and writes fail.
func (s *Store) Close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	var errs []error
	if s.writer != nil {
		errs = append(errs, s.tx.close(), s.writer.Close())
	}
	if s.db != nil {
		errs = append(errs, s.db.Close())
	}
	return errors.Join(append(errs, s.lock.Unlock())...)
}
