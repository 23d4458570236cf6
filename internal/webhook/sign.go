package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// minKey is the fewest bytes that Standard Webhooks allows in a key.
const minKey = 24

// A Key signs messages as Standard Webhooks.
type Key []byte

// ParseKey reads a secret of the form "whsec_<base64>". The error does not show it.
func ParseKey(secret string) (Key, error) {
	text, prefixed := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(text)
	switch {
	case !prefixed || err != nil:
		return nil, errors.New("a secret is whsec_ followed by base64")
	case len(key) < minKey:
		return nil, fmt.Errorf("a secret holds at least %d random bytes", minKey)
	}
	return key, nil
}

// Sign returns the headers of one attempt to deliver a message. The id must be the
// same on each attempt. There is a signature for each key, so that a receiver can
// change from one to the next without missing a message.
func Sign(keys []Key, id string, now time.Time, body []byte) http.Header {
	timestamp := strconv.FormatInt(now.Unix(), 10)
	header := http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}}
	var signatures []string
	for _, key := range keys {
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	if signatures != nil {
		header.Set("Webhook-Signature", strings.Join(signatures, " "))
	}
	return header
}
