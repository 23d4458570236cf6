//go:build race

package integration

// The nodes are built with the race detector if the tests are.
const raceFlag = "-race=true"
