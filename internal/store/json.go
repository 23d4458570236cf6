package store

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"

	"github.com/meshd/meshd/internal/jsonvalue"
)

// A JSONColumn reads and writes a Go value as a column of JSON.
type JSONColumn[T any] struct {
	v *T
}

// JSON returns the column for v. A nil v is written as NULL, and reading NULL
// leaves v alone.
func JSON[T any](v *T) JSONColumn[T] { return JSONColumn[T]{v} }

// Value implements [driver.Valuer].
func (c JSONColumn[T]) Value() (driver.Value, error) {
	if c.v == nil {
		return nil, nil
	}
	text, err := jsonvalue.Marshal(c.v)
	return []byte(text), err
}

// Scan implements [database/sql.Scanner].
func (c JSONColumn[T]) Scan(src any) error {
	switch text := src.(type) {
	case nil:
		return nil
	case []byte:
		return json.Unmarshal(text, c.v)
	}
	return fmt.Errorf("a column of JSON holds a %T", src)
}
