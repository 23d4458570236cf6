package configs

import (
	"slices"
	"strconv"

	"github.com/meshd/meshd/internal/webhook"
)

// A Channel is a webhook that is told of questions and of the ends of runs.
type Channel struct {
	URL    Secret   `yaml:"url"`    // for Slack, the URL is the credential
	Secret []Secret `yaml:"secret"` // each one signs; there are two while one replaces another
	Format Format   `yaml:"format"`
	Events []Event  `yaml:"events"`
	Tools  []string `yaml:"tools"`  // patterns of the tools whose runs it is told of
	Nested bool     `yaml:"nested"` // also of runs that another run on this node called
}

// A Format is the form of a [Channel]'s messages.
type Format string

// The formats.
const (
	FormatJSON  Format = "json"
	FormatSlack Format = "slack"
)

// An Event is something that happens to a run, and that a [Channel] can be told of.
type Event string

// The events. Each but the last has the name of the status that the run then has.
const (
	EventPaused    Event = "paused"
	EventCompleted Event = "completed"
	EventFailed    Event = "failed"
	EventAborted   Event = "aborted"
	EventEnded     Event = "ended" // any of the three before
)

// Push says where A2A push notifications may go.
type Push struct {
	// AllowPrivate lists host names, addresses and CIDR ranges that a caller may
	// name although they are not public.
	AllowPrivate []string `yaml:"allowPrivate"`
}

func (c Channel) withDefaults() Channel {
	if c.Format == "" {
		c.Format = FormatJSON
	}
	if c.Events == nil {
		c.Events = []Event{EventPaused, EventEnded}
	}
	if c.Tools == nil {
		c.Tools = []string{"**"}
	}
	return c
}

func (v *validator) channel(name string, c Channel) {
	key := "channels." + name
	v.name(key, name)
	if !webhook.ValidURL(string(c.URL)) {
		v.failf(key+".url", "needs the URL to post to, such as https://hooks.example.com/meshd")
	}
	if c.Format != FormatJSON && c.Format != FormatSlack {
		v.failf(key+".format", "needs json or slack")
	}

	const recipe = "make one with: echo whsec_$(openssl rand -base64 32)"
	// Slack checks no signature.
	if len(c.Secret) == 0 && c.Format == FormatJSON && !v.origin.unread[key+".format"] {
		v.failf(key+".secret", "is missing; %s", recipe)
	}
	for i, secret := range c.Secret {
		if _, err := webhook.ParseKey(string(secret)); err != nil {
			v.failf(key+".secret."+strconv.Itoa(i), "%v; %s", err, recipe)
		}
	}

	for i, event := range c.Events {
		if !slices.Contains([]Event{EventPaused, EventCompleted, EventFailed, EventAborted, EventEnded}, event) {
			v.failf(key+".events."+strconv.Itoa(i), "%q is no event; choose from paused, ended, completed, failed and aborted", event)
		}
	}
	v.patterns(key+".tools", c.Tools)
}

func (v *validator) push() {
	for i, entry := range v.Push.AllowPrivate {
		if _, err := webhook.NewGuard(entry); err != nil {
			v.failf("push.allowPrivate."+strconv.Itoa(i), "%v; write it with no scheme or port, as in hooks.internal, 10.1.2.3 or 10.0.0.0/8", err)
		}
	}
}
