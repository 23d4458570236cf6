package main

import (
	"context"
	"embed"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

//go:embed template
var template embed.FS

func (c *cli) init() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a working config and workflow",
		Args:  cobra.MaximumNArgs(1),
		RunE: c.action(func(_ context.Context, words []string) error {
			dir := "."
			if len(words) == 1 {
				dir = filepath.Clean(words[0])
			}
			written := []string{filepath.Join(dir, "meshd.yaml"), filepath.Join(dir, "workflows", "hello.js")}
			for _, file := range written {
				if _, err := os.Lstat(file); err == nil {
					return usagef("%s exists already, and nothing was written; name another folder", file)
				}
			}
			files, err := fs.Sub(template, "template")
			if err != nil {
				return err
			}
			if err := os.CopyFS(dir, files); err != nil {
				return err
			}
			if c.json {
				return printJSON(c, map[string][]string{"written": written})
			}
			c.printf(`Wrote %s and %s. In that folder, start the node and call it:

  meshd serve
  meshd call hello --args '{"name": "world"}'

Connect an MCP host to http://127.0.0.1:7420/mcp, for example:

  claude mcp add --transport http my-node http://127.0.0.1:7420/mcp`, written[0], written[1])
			return nil
		}),
	}
}
