package webhook

import (
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
)

func newGuard(t *testing.T, allowed ...string) *Guard {
	t.Helper()
	g, err := NewGuard(allowed...)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// Nothing is dialled or looked up here.
func TestRanges(t *testing.T) {
	g := newGuard(t, "10.1.0.0/16", "192.168.0.7", "fd00:1::/32")
	for want, addrs := range map[bool]string{
		true: "1.1.1.1 ::ffff:1.1.1.1 2606:4700::1 10.1.2.3 ::ffff:10.1.2.3 192.168.0.7 fd00:1::5",
		false: `0.0.0.0 127.0.0.1 127.9.9.9 10.2.0.1 172.16.0.1 192.168.0.8 169.254.0.1 100.64.0.1 224.0.0.1 255.255.255.255
			:: ::1 ::ffff:127.0.0.1 ::127.0.0.1 fe80::1 fe80::1%eth0 fd00:2::1 ff02::1 64:ff9b::a00:1 2002:a00:1::1`,
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := g.admits(netip.MustParseAddr(addr)); got != want {
				t.Errorf("admits(%s) = %v, want %v", addr, got, want)
			}
		}
	}
}

func TestMistypedEntries(t *testing.T) {
	for _, entry := range []string{"", "10.0.0", "10.0.0.0/33", "hooks:8080", "http://hooks", "*.internal"} {
		if _, err := NewGuard(entry); err == nil {
			t.Errorf("%q is accepted", entry)
		}
	}
}

func TestGuardChecksAndDialsAlike(t *testing.T) {
	var hits atomic.Int32
	byAddress := serve(t, func(http.ResponseWriter, *http.Request) { hits.Add(1) }).URL + secretPath
	byName := strings.Replace(byAddress, "127.0.0.1", "localhost", 1)
	for _, c := range []struct {
		name, url string
		allowed   []string
		admitted  bool
	}{
		{"an address", byAddress, nil, false},
		{"a name for it", byName, nil, false},
		{"an allowed range", byAddress, []string{"127.0.0.0/8"}, true},
		{"a name for an allowed address", byName, []string{"127.0.0.1"}, true},
		{"an allowed name", byName, []string{"LocalHost."}, true},
		{"the address of an allowed name", byAddress, []string{"localhost"}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			hits.Store(0)
			g := newGuard(t, c.allowed...)
			checked, posted := g.Check(t.Context(), c.url), g.Sender().Post(t.Context(), c.url, nil, nil)
			if reached := hits.Load() > 0; reached != c.admitted || c.admitted && (checked != nil || posted != nil) {
				t.Fatalf("the receiver was reached: %v; the check gives %v, and the post %v", reached, checked, posted)
			}
			if !c.admitted {
				wantFailure(t, checked, false, "push.allowPrivate")
				wantFailure(t, posted, true, "push.allowPrivate")
			}
		})
	}
}

func TestGuardedSenderHasNoProxy(t *testing.T) {
	if newGuard(t).Sender().client.Transport.(*http.Transport).Proxy != nil {
		t.Error("a proxy would connect where the guard does not look")
	}
}
