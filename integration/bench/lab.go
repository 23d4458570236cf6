package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

const echoScript = `export const meta = {
  name: "echo",
  description: "Gives back its args.",
  input: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
};
return args;
`

// The nodes have the default settings. Back is the hub, and runs the workflow.
const (
	backConfig = `name: back
listen: ${BACK}
expose: { mcp: [echo], mesh: [echo] }
mesh: { listen: "${HUB}" }
peers: { front: { keys: ["${FRONT_KEY}"], allow: [echo] } }
`
	frontConfig = `name: front
listen: ${FRONT}
expose: { mcp: [back/echo] }
mesh: { connect: "nats://${HUB}" }
peers: { back: { keys: ["${BACK_KEY}"] } }
`
)

// serveEcho is the baseline: the library and nothing else.
func serveEcho() error {
	s := server.NewMCPServer("echo", "1")
	s.AddTool(mcp.NewTool("echo"), func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result := mcp.NewToolResultText(string(req.Params.RawArguments))
		result.RawStructuredContent = req.Params.RawArguments
		return result, nil
	})
	return server.NewStreamableHTTPServer(s).Start(os.Getenv("ECHO"))
}

// A lab is the processes under test.
type lab struct {
	dir       string
	meshd     string
	env       []string
	processes []*exec.Cmd
}

// build builds the meshd under test.
func (l *lab) build(ctx context.Context) error {
	l.meshd = filepath.Join(l.dir, "meshd.exe") // Windows needs the suffix, and no other system minds it
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", l.meshd, "github.com/meshd/meshd/cmd/meshd").CombinedOutput(); err != nil {
		return fmt.Errorf("build meshd: %w\n%s", err, out)
	}
	return nil
}

// write writes files, by their paths within the lab.
func (l *lab) write(files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(l.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// startTargets starts the servers whose calls are counted. The first is the baseline.
func (l *lab) startTargets(ctx context.Context) ([]target, error) {
	urls := map[string]string{}
	for _, name := range []string{"ECHO", "BACK", "FRONT", "HUB"} {
		port, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		urls[name], l.env = "http://"+port.Addr().String(), append(l.env, name+"="+port.Addr().String())
		port.Close()
	}

	config := func(node string) string { return filepath.Join(l.dir, node, "meshd.yaml") }
	if err := l.write(map[string]string{"back/meshd.yaml": backConfig, "front/meshd.yaml": frontConfig, "back/workflows/echo.js": echoScript}); err != nil {
		return nil, err
	}
	for _, node := range []string{"back", "front"} {
		key, err := exec.CommandContext(ctx, l.meshd, "key", "-c", config(node)).Output()
		if err != nil {
			return nil, fmt.Errorf("the key of %s: %w", node, err)
		}
		l.env = append(l.env, strings.ToUpper(node)+"_KEY="+strings.TrimSpace(string(key)))
	}

	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(l.spawn(self, "-echo"), l.spawn(l.meshd, "serve", "-c", config("back")), l.spawn(l.meshd, "serve", "-c", config("front"))); err != nil {
		return nil, err
	}
	targets := []target{
		{"mcp-go echo", urls["ECHO"], "echo"},
		{"meshd, one node", urls["BACK"], "echo"},
		{"meshd, one hop", urls["FRONT"], "back__echo"},
	}
	for _, t := range targets {
		if err := awaitTarget(ctx, t); err != nil {
			return nil, fmt.Errorf("%s did not come up: %w", t.name, err)
		}
	}
	return targets, nil
}

func (l *lab) spawn(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Env = l.env
	if err := cmd.Start(); err != nil {
		return err
	}
	l.processes = append(l.processes, cmd)
	return nil
}

func (l *lab) stop() {
	for _, cmd := range l.processes {
		_ = cmd.Process.Kill() // it may have exited
		_ = cmd.Wait()
	}
	l.processes = nil
}

func awaitTarget(ctx context.Context, t target) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		host, err := connect(ctx, t, http.DefaultTransport)
		if err == nil {
			return host.Close()
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}
