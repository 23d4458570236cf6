// Package mcpdoor serves a node's tools over MCP's streamable HTTP, in the stateless
// revision and the session-based ones.
package mcpdoor

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/meshd/meshd/call"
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
	server    *server.MCPServer
	transport *server.StreamableHTTPServer

	refreshing sync.Mutex
	tools      atomic.Pointer[table]

	streams    context.Context
	endStreams context.CancelFunc
}

// An exchange is what the door knows of a request beyond what the library passes on.
type exchange struct {
	caller call.Caller
	name   string // of the tool, as the caller gave it

	Method mcp.MCPMethod `json:"method"`
	Params struct {
		Meta struct {
			Key     json.RawMessage `json:"meshd/key"`
			Context json.RawMessage `json:"meshd/context"`
		} `json:"_meta"`
	} `json:"params"`
}

// New returns a door, which must be closed.
func New(node *configs.Config, gate web.Gate, logger *slog.Logger) *Door {
	d := &Door{gate: gate}
	d.streams, d.endStreams = context.WithCancel(context.Background())

	hooks := new(server.Hooks)
	hooks.AddAfterListTools(d.filterTools)
	hooks.AddBeforeCallTool(d.routeCall)
	d.server = server.NewMCPServer(node.Name, node.Version, server.WithToolCapabilities(true), server.WithHooks(hooks))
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
	x := &exchange{caller: r.Caller}
	if refusal := web.Peek(r.Payload, x); refusal != nil {
		web.RefuseRPC(w, refusal)
		return
	}
	if id := r.Header.Get(server.HeaderKeySessionID); id != "" && !ownSessions(r.Caller).owns(id) {
		web.RefuseRPC(w, call.Errorf(call.NotFound, "there is no such session; initialize a new one"))
		return
	}
	// A host sends this when it stops waiting, which does not cancel a run. The
	// library would also let a stateless caller end anyone's wait with it.
	if x.Method == mcp.MethodNotificationCancelled {
		w.WriteHeader(http.StatusAccepted)
		return
	}

	ctx := web.With(r.Context(), x)
	if r.Method == http.MethodGet || x.Method == mcp.MethodSubscriptionsListen {
		var end context.CancelFunc
		ctx, end = context.WithCancel(ctx)
		defer end()
		defer context.AfterFunc(d.streams, end)()
	}
	req := r.WithContext(ctx)
	req.Body = io.NopCloser(bytes.NewReader(r.Payload))
	d.transport.ServeHTTP(w, req)
}

// EndStreams ends the streams on which hosts listen for changes, now and from now on.
func (d *Door) EndStreams() { d.endStreams() }

// Close stops the library's housekeeping.
func (d *Door) Close(ctx context.Context) {
	_ = d.transport.Shutdown(ctx) // it has no port of its own to fail on
}
