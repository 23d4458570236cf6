package main

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version returns the module's version, which the go command takes from git.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (c *cli) version() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of meshd",
		Args:  cobra.NoArgs,
		RunE: c.action(func(context.Context, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if c.json {
				return printJSON(c, map[string]string{"version": version(), "go": runtime.Version(), "platform": platform})
			}
			c.printf("meshd %s %s %s", version(), runtime.Version(), platform)
			return nil
		}),
	}
}
