package configs

import (
	"fmt"
	"strings"
	"testing"
)

const signingSecret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"

func TestChannelsAreRead(t *testing.T) {
	got, err := load(t, named+`
channels:
  audit: { url: "${HOOK}", secret: "${SECRET}" }
  ops: { url: "${HOOK}", format: slack, events: failed, tools: [refund], nested: true }
push: { allowPrivate: [hooks.internal, 10.0.0.0/8] }
`, env{"HOOK": "https://hooks.example.com/T0", "SECRET": signingSecret})
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]Channel{
		"audit": {URL: "https://hooks.example.com/T0", Secret: []Secret{signingSecret}, Format: FormatJSON, Events: []Event{EventPaused, EventEnded}, Tools: []string{"**"}},
		"ops":   {URL: "https://hooks.example.com/T0", Format: FormatSlack, Events: []Event{EventFailed}, Tools: []string{"refund"}, Nested: true},
	}
	if d := diff(want, got.Channels) + diff([]string{"hooks.internal", "10.0.0.0/8"}, got.Push.AllowPrivate); d != "" {
		t.Errorf("config (-want +got):\n%s", d)
	}
	if text := fmt.Sprintf("%+v %#[1]v", got.Channels); strings.Contains(text, "T0") || strings.Contains(text, signingSecret) {
		t.Errorf("a printed config shows a URL or a secret: %s", text)
	}
}

func TestMistakesInChannels(t *testing.T) {
	const ops = named + "channels:\n  ops:\n"
	const slack = ops + "    url: https://hooks.example.com\n    format: slack\n"
	testMistakes(t, []mistake{
		{"no URL", ops + "    format: slack", "3: channels.ops.url: needs the URL"},
		{"URL with no scheme", ops + "    format: slack\n    url: hooks.example.com", "5: channels.ops.url: … https://"},
		{"no secret", ops + "    url: https://hooks.example.com", "3: channels.ops.secret: is missing … openssl rand"},
		{"password for a secret", slack + "    secret: hunter2", "6: channels.ops.secret: … whsec_ followed by base64"},
		{"short secret", slack + "    secret: whsec_AAAA", "6: channels.ops.secret: … at least 24"},
		{"unknown format", ops + "    url: https://hooks.example.com\n    format: teams", "5: channels.ops.format: needs json or slack"},
		{"unknown event", slack + "    events: [paused, done]", `6: channels.ops.events: "done" … paused, ended`},
		{"bad pattern", slack + "    tools: [a**]", "6: channels.ops.tools: … use *"},
		{"URL for a host", named + "push: { allowPrivate: 'http://hooks:80' }", "2: push.allowPrivate: … no scheme or port"},
	})
}

func TestChannelsOffline(t *testing.T) {
	inFolder(t, map[string]string{"meshd.yaml": named + `channels: { ops: { url: "${HOOK}", secret: ["${NEW}", "${OLD}"] } }
push: { allowPrivate: "${RANGE}" }`})
	if _, err := Load("meshd.yaml", Options{Offline: true, LookupEnv: env{}.lookup}); err != nil {
		t.Error(err)
	}
}
