package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"
)

// A Reader runs queries. It prepares each text once and keeps it, so a query
// must hold no data.
//
// Statements take no context: they are short, and to interrupt one inside a
// transaction would undo the writes of others.
type Reader struct {
	prepare    func(context.Context, string) (*sql.Stmt, error)
	statements sync.Map // from the text to its *sql.Stmt
}

func (r *Reader) statement(query string) (*sql.Stmt, error) {
	if stmt, ok := r.statements.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := r.prepare(context.Background(), query)
	if err != nil {
		return nil, err
	}
	if first, lost := r.statements.LoadOrStore(query, stmt); lost {
		return first.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

func (r *Reader) close() error {
	var errs []error
	for _, stmt := range r.statements.Range {
		errs = append(errs, stmt.(*sql.Stmt).Close())
	}
	return errors.Join(errs...)
}

// A Query is a statement with its arguments, ready to be read.
type Query struct {
	reader *Reader
	text   string
	args   []any
}

// Query returns a query, which runs when it is read.
func (r *Reader) Query(text string, args ...any) Query {
	return Query{r, text, args}
}

// Scan reads the first row into dest, or returns [sql.ErrNoRows].
func (q Query) Scan(dest ...any) error {
	stmt, err := q.reader.statement(q.text)
	if err != nil {
		return err
	}
	return stmt.QueryRowContext(context.Background(), q.args...).Scan(dest...)
}

// A Row is a row to be scanned.
type Row interface {
	Scan(dest ...any) error
}

// Collect returns what scan makes of each row of q.
func Collect[T any](q Query, scan func(Row) (T, error)) ([]T, error) {
	stmt, err := q.reader.statement(q.text)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.QueryContext(context.Background(), q.args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		v, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, v)
	}
	return all, rows.Err()
}

// Column scans a row that has one column.
func Column[T any](row Row) (T, error) {
	var v T
	err := row.Scan(&v)
	return v, err
}

// A Tx is a transaction. It reads what it has written, and is valid only inside
// [Store.Write].
type Tx struct {
	Reader
}

// Exec runs a statement and returns how many rows it changed.
func (tx *Tx) Exec(text string, args ...any) (int64, error) {
	stmt, err := tx.statement(text)
	if err != nil {
		return 0, err
	}
	result, err := stmt.ExecContext(context.Background(), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
