package main

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/meshd/meshd/internal/scaffold"
)

func (c *cli) init() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a working config and workflow",
		Args:  cobra.MaximumNArgs(1),
		RunE: c.action(func(_ context.Context, words []string) error {
			dir := "."
			if len(words) == 1 {
				dir = words[0]
			}
			written, err := scaffold.Write(dir)
			if clash, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrExist) {
				return usagef("%s exists already, and nothing was written; name another folder", clash.Path)
			}
			if err != nil {
				return err
			}
			if c.json {
				return printJSON(c, map[string][]string{"written": written})
			}
			c.printf(`Wrote %s.
In that folder, start the node and call it:

  meshd serve
  meshd call hello --args '{"name": "world"}'

Connect an MCP host to http://127.0.0.1:7420/mcp, for example:

  claude mcp add --transport http my-node http://127.0.0.1:7420/mcp`, strings.Join(written, ", "))
			return nil
		}),
	}
}
