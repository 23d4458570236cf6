package webhook

import (
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func TestReferenceLibraryVerifiesEachKey(t *testing.T) {
	const (
		current  = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"
		previous = "whsec_+/+/AwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
		other    = "whsec_BBECAwQFBgcICQoLDA0ODxAREhMUFRYX"
	)
	var keys []Key
	for _, secret := range []string{current, previous} {
		key, err := ParseKey(secret)
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, key)
	}
	body := []byte(`{"text":"100% <ü>"}`)
	header := Sign(keys, "01abc", time.Now(), body)

	for secret, valid := range map[string]bool{current: true, previous: true, other: false} {
		receiver, err := standardwebhooks.NewWebhook(secret)
		if err != nil {
			t.Fatal(err)
		}
		if err := receiver.Verify(body, header); (err == nil) != valid {
			t.Errorf("a receiver that holds %s: error %v, want valid = %v", secret, err, valid)
		}
	}
}
