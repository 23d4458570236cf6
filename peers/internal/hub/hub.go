// Package hub embeds a NATS server that admits only known nodes, each to its own
// subjects.
package hub

import (
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/meshd/meshd/envelope"
)

// maxPending is how much the hub holds for one slow node before it drops the
// connection. It has room for several results of the greatest size.
const maxPending = 256 << 20

// Subject returns where one node sends to another. Either name may be "*".
func Subject(from, to string) string { return "meshd." + to + "." + from }

// Config describes a hub.
type Config struct {
	Listen string
	Nodes  map[string][]envelope.PublicKey // who may connect
	Logger *slog.Logger

	// Refused is told of each connection that is turned away, under the name that
	// it claimed.
	Refused func(name string, why error)
}

// Start returns a server that is listening. The caller must shut it down.
func Start(cfg Config) (*server.Server, error) {
	host, portText, err := net.SplitHostPort(cfg.Listen)
	if err != nil {
		return nil, err
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return nil, err
	}
	if port == 0 {
		port = server.RANDOM_PORT // to NATS, zero means 4222
	}
	s, err := server.NewServer(&server.Options{
		Host: host, Port: port, NoSigs: true, NoSystemAccount: true, MaxPending: maxPending,
		AlwaysEnableNonce: true, CustomClientAuthentication: doorman(cfg),
	})
	if err != nil {
		return nil, err
	}
	log := &logger{Logger: cfg.Logger}
	s.SetLogger(log, false, false)
	s.Start()
	if fatal := log.fatal.Load(); fatal != nil {
		s.Shutdown()
		return nil, errors.New(*fatal)
	}
	return s, nil
}

type doorman Config

// Check admits a client that signs the server's nonce with the bus key of the node
// that it claims to be.
func (d doorman) Check(c server.ClientAuthentication) bool {
	name, nonce := c.GetOpts().Name, c.GetNonce()
	keys, listed := d.Nodes[name]
	if !listed {
		d.Refused(name, envelope.ErrNotListed)
		return false
	}
	sig, err := base64.RawURLEncoding.DecodeString(c.GetOpts().Sig)
	if err != nil || len(nonce) == 0 || !slices.ContainsFunc(keys, func(k envelope.PublicKey) bool { return k.SignedNonce(nonce, sig) }) {
		d.Refused(name, envelope.ErrWrongKey)
		return false
	}
	c.RegisterUser(&server.User{Username: name, Permissions: &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: []string{Subject(name, "*")}},
		Subscribe: &server.SubjectPermission{Allow: []string{Subject("*", name)}},
	}})
	return true
}

// A logger keeps the server's fatal error for Start. The rest is for debugging:
// the node reports refusals and lost connections in its own words.
type logger struct {
	*slog.Logger
	fatal atomic.Pointer[string]
}

func (l *logger) Fatalf(format string, v ...any) { l.fatal.Store(new(fmt.Sprintf(format, v...))) }
func (l *logger) Errorf(format string, v ...any) { l.Debugf(format, v...) }
func (l *logger) Warnf(format string, v ...any)  { l.Debugf(format, v...) }
func (l *logger) Debugf(format string, v ...any) { l.Debug("hub: " + fmt.Sprintf(format, v...)) }
func (*logger) Noticef(string, ...any)           {}
func (*logger) Tracef(string, ...any)            {}
