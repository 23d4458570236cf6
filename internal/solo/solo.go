// Package solo runs a script with no node serving. Each run has a node of its own, in
// this process and with no HTTP and no peers, and a store of its own, so that any
// number of them can work side by side. The store is kept until the run has ended, and
// for a while after that.
package solo

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/mesh"
)

const (
	// stopWithin is short, because what is cut off goes on from the journal.
	stopWithin = 500 * time.Millisecond
	// tidyWithin bounds the wait for what an ended run has left to do, such as to
	// cancel and undo the calls that lost a race.
	tidyWithin = 30 * time.Second
)

// ErrNotKept says that a run was never one of these, or has been swept away.
var ErrNotKept = errors.New("no such run is kept")

// A Node is the node of one run.
type Node struct {
	*mesh.Node
	folder *folder
	seen   atomic.Pointer[call.Run] // the run, as the user of the node last had it
}

// New opens a node for a run that is yet to be started.
func New(ctx context.Context, source Source, logger *slog.Logger) (*Node, error) {
	sweep(time.Now())
	f, err := newFolder(source)
	if err != nil {
		return nil, err
	}
	n, err := open(ctx, f, logger)
	if err != nil {
		return nil, errors.Join(err, f.remove())
	}
	return n, nil
}

// Open opens the node of a run, which goes on from where it was. If no such run is
// kept, the error is [ErrNotKept].
func Open(ctx context.Context, id string, logger *slog.Logger) (*Node, error) {
	f, err := findFolder(id)
	if err != nil {
		return nil, err
	}
	return open(ctx, f, logger)
}

func open(ctx context.Context, f *folder, logger *slog.Logger) (*Node, error) {
	cfg, err := f.Source.config(f.dir)
	if err == nil {
		var node *mesh.Node
		if node, err = mesh.Open(context.WithoutCancel(ctx), cfg, mesh.Options{Logger: logger}); err == nil {
			return &Node{Node: node, folder: f}, nil
		}
	}
	f.unlock()
	return nil, err
}

// Start starts the node's one run, and notes its id so that it can be found again.
func (n *Node) Start(ctx context.Context, req call.Request) (call.Run, error) {
	run, err := n.Node.Start(ctx, req)
	if err != nil || req.Script == nil {
		return run, err
	}
	return run, n.folder.note(run)
}

// Watch implements [call.Service].
func (n *Node) Watch(ctx context.Context, ref call.Ref, after call.Cursor) (call.Run, error) {
	run, err := n.Node.Watch(ctx, ref, after)
	if err == nil && run.ID == n.folder.Run.ID {
		n.seen.Store(&run)
	}
	return run, err
}

// Close stops the node, once an ended run has done what it had left to do or ctx has
// ended. It deletes a store in which no run was started, and one that would only litter
// the working directory.
func (n *Node) Close(ctx context.Context) error {
	defer n.folder.unlock()
	run := *cmp.Or(n.seen.Load(), &n.folder.Run)
	n.folder.Spent = ctx.Err() == nil && run.Status.Ended() && n.tidy(ctx) && run.Status != call.Failed
	if run.ID == "" || n.folder.Spent && n.folder.inLastResort() {
		return errors.Join(n.Node.Close(), n.folder.remove())
	}
	return errors.Join(n.folder.note(run), n.Node.Close())
}

// tidy waits for the runs that outlast the node's own, and reports whether all have ended.
func (n *Node) tidy(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, tidyWithin)
	defer cancel()
	for {
		page, err := n.List(ctx, call.Query{Status: call.Running, Limit: 1})
		if err != nil {
			return false
		}
		if len(page.Runs) == 0 {
			page, err = n.List(ctx, call.Query{Status: call.Paused, Limit: 1})
			return err == nil && page.Total == 0
		}
		if _, err := call.Follow(ctx, n.Node, call.Caller{}, page.Runs[0], func(r call.Run) bool { return r.Status == call.Running }); err != nil {
			return false
		}
	}
}
