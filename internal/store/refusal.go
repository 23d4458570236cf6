package store

import (
	"errors"
	"log/slog"

	"github.com/meshd/meshd/call"
)

// Refusal returns what a caller is told of an error from a read or a write: the refusal
// in it, or else that the store has failed. The cause of that goes to the log alone,
// since it can name the node's files.
func Refusal(logger *slog.Logger, err error) *call.Error {
	if refusal, ok := errors.AsType[*call.Error](err); ok {
		return refusal
	}
	logger.Error("the store failed", "err", err)
	return call.Errorf(call.Unavailable, "the node's store failed; its log says why")
}
