// Package mcpdoor serves a node's tools over MCP's streamable HTTP, in the stateless
// revision and the session-based ones.
//
// A call that cannot wait for its run goes on in the best way that its host has declared:
// as a task (task.go), by elicitation in rounds (rounds.go) or on the call's own stream
// (converse.go), or else as a handle (handle.go). All of them name the run and the
// question in what they send, so an answer needs no record here and survives a restart.
package mcpdoor

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/meshd/meshd/configs"
	"github.com/meshd/meshd/expose/internal/web"
)

const (
	// sessionIdle is when the library forgets a session. Its id stays valid.
	sessionIdle = time.Hour
	// heartbeat keeps a quiet stream open through a proxy.
	heartbeat = 30 * time.Second
)

// A Door is the MCP endpoint of a node.
type Door struct {
	gate      web.Gate
	patience  time.Duration // how long a request waits for its run
	dialogs   dialogs
	server    *server.MCPServer
	transport *server.StreamableHTTPServer

	refreshing sync.Mutex
	tools      atomic.Pointer[table]

	streams    context.Context
	endStreams context.CancelFunc
}

// New returns a door, which must be closed.
func New(node *configs.Config, gate web.Gate, logger *slog.Logger) *Door {
	d := &Door{gate: gate, patience: node.Expose.Wait}
	d.streams, d.endStreams = context.WithCancel(context.Background())

	hooks := new(server.Hooks)
	hooks.AddBeforeListTools(func(context.Context, any, *mcp.ListToolsRequest) { d.Refresh() }) // as in lookUp
	hooks.AddAfterListTools(d.filterTools)
	hooks.AddBeforeCallTool(d.routeCall)
	hooks.AddAfterInitialize(func(_ context.Context, _ any, _ *mcp.InitializeRequest, result *mcp.InitializeResult) {
		result.Capabilities.Extensions = nil // tasks are for the stateless revision
	})
	d.server = server.NewMCPServer(node.Name, node.Version, server.WithToolCapabilities(true), server.WithHooks(hooks), server.WithExtensions(extensions()))
	d.transport = server.NewStreamableHTTPServer(d.server,
		server.WithSessionIdManagerResolver(sessions{}),
		server.WithSessionIdleTTL(sessionIdle),
		server.WithHeartbeatInterval(heartbeat),
		server.WithStreamableHTTPLogger(logger),
		// The node checks the host and the size of a request for all its doors.
		server.WithDisableLocalhostProtection(true),
		server.WithMaxRequestBodyBytes(0),
	)
	d.Refresh()
	return d
}

// Serve implements [web.Handler].
func (d *Door) Serve(w http.ResponseWriter, r web.Request) {
	x, refusal := newExchange(r)
	switch {
	case refusal != nil:
		web.RefuseRPC(w, refusal)
	case x.Method == mcp.MethodNotificationCancelled:
		// A host sends this when it stops waiting, which does not cancel a run. The
		// library would also let a stateless caller end anyone's wait with it.
		w.WriteHeader(http.StatusAccepted)
	case x.closesDialog():
		d.closeDialog(r.Context(), x)
		w.WriteHeader(http.StatusAccepted)
	case x.concernsTasks():
		d.serveExtension(r.Context(), response{w, x.ID}, x)
	default:
		d.passOn(w, r, x)
	}
}

// passOn hands a request to the library.
func (d *Door) passOn(w http.ResponseWriter, r web.Request, x *exchange) {
	ctx, end := context.WithCancel(web.With(r.Context(), x))
	defer end()
	x.silence = end
	if r.Method == http.MethodGet || x.Method == mcp.MethodSubscriptionsListen {
		defer context.AfterFunc(d.streams, end)()
	}
	req := r.WithContext(ctx)
	req.Body = io.NopCloser(bytes.NewReader(r.Payload))
	d.transport.ServeHTTP(w, req)
	if x.sequel != nil {
		x.sequel(r.Context(), response{w, x.ID})
	}
}

// EndStreams ends the streams on which hosts listen for changes, now and from now on.
func (d *Door) EndStreams() { d.endStreams() }

// Close stops the library's housekeeping.
func (d *Door) Close(ctx context.Context) {
	_ = d.transport.Shutdown(ctx) // it has no port of its own to fail on
}
