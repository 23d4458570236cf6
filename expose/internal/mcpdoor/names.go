package mcpdoor

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/meshd/meshd/call"
)

// Hosts put a prefix of their own before a name, and models take 64 characters.
const maxName = 48

var (
	goodName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_-]{0,47}$`)
	badChars = regexp.MustCompile(`[^a-zA-Z0-9_-]+`)
)

// Names returns each tool's name by address: the address with __ for /. One that
// would not be a valid name, or that of another tool too, gets a hash of the address.
// Of tools that collide, the one whose address is that very name keeps it. The
// names of the run tools are never given out.
func Names(tools []call.Tool) map[string]string {
	claims := map[string]int{}
	for _, t := range tools {
		claims[plainName(t.Address)]++
	}
	names := make(map[string]string, len(tools))
	for _, t := range tools {
		name := plainName(t.Address)
		if goodName.MatchString(name) && !isRunTool(name) && (claims[name] == 1 || name == t.Address) {
			names[t.Address] = name
			continue
		}
		// A tool may be named just like another's hashed name.
		for salt := ""; name == plainName(t.Address) || claims[name] > 0; salt += " " {
			name = hashedName(t.Address, salt)
		}
		claims[name]++
		names[t.Address] = name
	}
	return names
}

func plainName(address string) string { return strings.ReplaceAll(address, "/", "__") }

func hashedName(address, salt string) string {
	sum := sha256.Sum256([]byte(address + salt))
	suffix := "_" + hex.EncodeToString(sum[:4])
	stem := badChars.ReplaceAllString(plainName(address), "_")
	if !goodName.MatchString(stem[:1]) {
		stem = "t" + stem
	}
	return stem[:min(len(stem), maxName-len(suffix))] + suffix
}
