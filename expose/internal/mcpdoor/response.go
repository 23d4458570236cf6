package mcpdoor

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/meshd/meshd/expose/internal/web"
	"github.com/meshd/meshd/internal/jsonvalue"
)

const eventStream = "text/event-stream"

// A response is the door's own reply to a JSON-RPC request. The library may have begun
// it, as a stream of progress.
type response struct {
	w  http.ResponseWriter
	id json.RawMessage // of the request
}

// A message is a JSON-RPC request, notification or response.
type message struct {
	Version string                   `json:"jsonrpc"`
	ID      any                      `json:"id,omitempty"`
	Method  mcp.MCPMethod            `json:"method,omitempty"`
	Params  any                      `json:"params,omitempty"`
	Result  any                      `json:"result,omitempty"`
	Error   *mcp.JSONRPCErrorDetails `json:"error,omitempty"`
}

func (r response) streaming() bool { return r.w.Header().Get("Content-Type") == eventStream }

// send writes a message at once, which makes the response a stream. If the host has
// gone, the request's context says so.
func (r response) send(m message) {
	if !r.streaming() {
		r.w.Header().Set("Content-Type", eventStream)
		r.w.Header().Set("Cache-Control", "no-cache")
	}
	m.Version = mcp.JSONRPC_VERSION
	data, _ := jsonvalue.Marshal(m) // all of it is JSON
	fmt.Fprintf(r.w, "event: message\ndata: %s\n\n", data)
	_ = http.NewResponseController(r.w).Flush()
}

// finish ends the response with a result.
func (r response) finish(result any) {
	m := message{Version: mcp.JSONRPC_VERSION, ID: r.id, Result: result}
	if r.streaming() {
		r.send(m)
		return
	}
	web.WriteJSON(r.w, http.StatusOK, m)
}

// refuse makes an error the whole response, with the status that the library would give it.
func (r response) refuse(e mcp.JSONRPCErrorDetails) {
	status := http.StatusBadRequest
	if e.Code == mcp.INTERNAL_ERROR {
		status = http.StatusOK
	}
	web.WriteJSON(r.w, status, message{Version: mcp.JSONRPC_VERSION, ID: r.id, Error: &e})
}
