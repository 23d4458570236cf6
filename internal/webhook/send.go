// Package webhook posts messages to receivers outside the mesh. It signs them as
// Standard Webhooks, and keeps a URL that a caller chose away from private networks.
// It makes one attempt; to try again is up to the engine.
package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/meshd/meshd/call"
)

const (
	// timeout bounds one attempt. Standard Webhooks and A2A both advise this much.
	timeout = 20 * time.Second
	// maxReply is how much of a reply's header, and of its body, is read. Only the
	// status matters; the body is read so that the connection can be used again.
	maxReply = 64 << 10
	// maxConns keeps a backlog from falling on a receiver all at once.
	maxConns = 16
)

// ValidURL reports whether a message could be posted to text.
func ValidURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

// A Sender posts messages. It is safe for concurrent use.
type Sender struct {
	client *http.Client
}

// NewSender returns a sender for URLs that the operator chose. It reaches any
// address, through the environment's proxy if there is one.
func NewSender() *Sender {
	return newSender(&http.Transport{Proxy: http.ProxyFromEnvironment})
}

func newSender(t *http.Transport) *Sender {
	t.MaxConnsPerHost, t.MaxIdleConnsPerHost, t.MaxIdleConns = maxConns, maxConns, 4*maxConns
	t.IdleConnTimeout, t.TLSHandshakeTimeout, t.MaxResponseHeaderBytes = timeout, timeout, maxReply
	return &Sender{&http.Client{
		Transport: t,
		Timeout:   timeout,
		// A redirect would take the message and its credentials where nobody sent them.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close lets go of the connections that are not in use.
func (s *Sender) Close() { s.client.CloseIdleConnections() }

// Post makes one attempt to deliver a message. The error, if any, is a [*call.Error]
// that is transient unless the receiver wants no more. It holds no part of the URL
// or of the reply, since either may be a secret.
func (s *Sender) Post(ctx context.Context, to string, header http.Header, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(body))
	if err != nil {
		return call.Errorf(call.InvalidArgs, "the receiver's URL is malformed")
	}
	req.Header.Set("User-Agent", "meshd")
	maps.Copy(req.Header, header)
	resp, err := s.client.Do(req)
	if err != nil {
		return call.Errorf(call.Unavailable, "the receiver was not reached: %s", cause(err))
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, maxReply) // the status has said it all

	switch status := resp.StatusCode; {
	case status/100 == 2:
		return nil
	case status/100 == 3:
		return call.Errorf(call.Unavailable, "the receiver answered %d, and redirects are not followed", status)
	case status == http.StatusGone:
		return call.Errorf(call.NotFound, "the receiver answered 410, so it wants no more messages")
	default:
		return call.Errorf(call.Unavailable, "the receiver answered %d", status)
	}
}

// cause says why a request failed, in words that do not name its URL or host as
// those of err do.
func cause(err error) string {
	var (
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		network     net.Error
	)
	switch {
	case errors.Is(err, errPrivate):
		return errPrivate.Error()
	case errors.As(err, &lookup):
		return "its name does not resolve"
	case errors.As(err, &certificate):
		return "its certificate is not trusted"
	case errors.As(err, &network) && network.Timeout():
		return "it did not answer in time"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "it refused the connection"
	}
	return "the connection failed"
}
