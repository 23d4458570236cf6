package webhook

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/meshd/meshd/call"
)

// secretPath is in the URL of each test, and must be in no error.
const secretPath = "/T0/hunter2"

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func wantFailure(t *testing.T, err error, transient bool, part string) {
	t.Helper()
	if err == nil {
		t.Fatalf("the message was delivered, want %q", part)
	}
	if e := call.AsError(err); e.Transient() != transient || !strings.Contains(e.Message, part) {
		t.Errorf("got %v (transient: %v), want %q (transient: %v)", e, e.Transient(), part, transient)
	}
	if text := err.Error(); strings.Contains(text, "hunter2") || strings.Contains(text, "127.0.0.1") {
		t.Errorf("the error shows the URL: %s", text)
	}
}

func TestStatuses(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, err := strconv.Atoi(r.URL.RawQuery)
		if err != nil {
			t.Error("a redirect was followed")
			return
		}
		w.Header().Set("Location", "/elsewhere")
		http.Error(w, r.URL.Path, status)
	})
	post := func(status string) error {
		return NewSender().Post(t.Context(), server.URL+secretPath+"?"+status, nil, nil)
	}
	if err := post("202"); err != nil {
		t.Error(err)
	}
	wantFailure(t, post("307"), true, "redirects are not followed")
	wantFailure(t, post("401"), true, "401")
	wantFailure(t, post("503"), true, "503")
	wantFailure(t, post("410"), false, "no more")
}

func TestEndlessReplyIsCutOff(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<10))
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), timeout/2)
	defer cancel()
	if err := NewSender().Post(ctx, server.URL, nil, nil); err != nil || ctx.Err() != nil {
		t.Errorf("the post gives %v, and its context %v", err, ctx.Err())
	}
}

func TestReceiverIsNotReached(t *testing.T) {
	t.Run("it is silent", func(t *testing.T) {
		server := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		s := NewSender()
		s.client.Timeout = 10 * time.Millisecond
		wantFailure(t, s.Post(t.Context(), server.URL+secretPath, nil, nil), true, "in time")
	})
	t.Run("it hangs up", func(t *testing.T) {
		server := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		wantFailure(t, NewSender().Post(t.Context(), server.URL+secretPath, nil, nil), true, "connection failed")
	})
	t.Run("its certificate is its own", func(t *testing.T) {
		server := httptest.NewUnstartedServer(nil)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		defer server.Close()
		wantFailure(t, NewSender().Post(t.Context(), server.URL+secretPath, nil, nil), true, "certificate")
	})
}
