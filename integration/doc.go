// Package integration tests whole nodes: real processes, NATS and SQLite, called
// through real MCP and A2A clients. It has no code but its tests.
package integration
