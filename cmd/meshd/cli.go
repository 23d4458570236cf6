package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
	"github.com/meshd/meshd/internal/address"
	"github.com/meshd/meshd/internal/apiclient"
	"github.com/meshd/meshd/internal/datadir"
	"github.com/meshd/meshd/mesh"
)

// A cli is one use of the command line.
type cli struct {
	stdout, stderr io.Writer

	config, env, url string
	json             bool

	begun     bool  // the command line has been understood
	unprinted error // the first failure to write data
}

// action adapts a command's work to cobra, whose own errors are all about usage.
func (c *cli) action(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c.begun = true
		return work(cmd.Context(), args)
	}
}

func (c *cli) loadOffline() (*configs.Config, error) {
	return configs.Load(c.config, configs.Options{Env: c.env, Offline: true})
}

// load reads the whole config. If that has problems, those of its scripts come too.
func (c *cli) load() (*configs.Config, error) {
	cfg, err := configs.Load(c.config, configs.Options{Env: c.env})
	if err == nil || cfg == nil {
		return cfg, err
	}
	problems, _ := errors.AsType[configs.Problems](err)
	more, _ := errors.AsType[configs.Problems](mesh.Check(cfg))
	return nil, slices.Concat(problems, more).Err()
}

// remoteFlag is for the commands that talk to a running node.
func (c *cli) remoteFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&c.url, "url", "", "talk to the node at this `URL`, with the token in MESHD_TOKEN")
}

// node returns the running node that the command line points at.
func (c *cli) node() (call.Service, error) {
	token := strings.TrimSpace(os.Getenv("MESHD_TOKEN"))
	if c.url != "" {
		if u, err := url.Parse(c.url); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			return nil, usagef("--url needs the node's address, such as http://127.0.0.1:7420")
		}
		if token == "" {
			return nil, usagef("--url needs an operator's token; set MESHD_TOKEN")
		}
		return apiclient.Client{URL: c.url, Token: token}, nil
	}

	cfg, err := c.loadOffline()
	if err != nil {
		return nil, err
	}
	found, token, err := datadir.Find(cfg.DataDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, call.Errorf(call.Unavailable, "the node %s is not serving; start it with `meshd serve`", cfg.Name)
	}
	return apiclient.Client{URL: found, Token: token}, err
}

// operate calls one of a node's operator tools.
func operate[T any](ctx context.Context, node call.Service, req call.Request) (result T, err error) {
	run, err := node.Start(ctx, req)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(run.Result, &result)
	return result, err
}

// operateOn calls an operator tool for a run, on the node that has the run.
func operateOn[T any](ctx context.Context, node call.Service, tool string, run call.Ref) (result T, err error) {
	id := address.BareID(run.ID)
	args, err := json.Marshal(map[string]string{"id": id})
	if err != nil {
		return result, err
	}
	route := strings.ReplaceAll(strings.TrimSuffix(run.ID, id), ".", "/")
	return operate[T](ctx, node, call.Request{Tool: route + tool, Args: args, Caller: run.Caller})
}

func printJSON[T any](c *cli, v T) error {
	enc := json.NewEncoder(c.stdout)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

// printf writes a line of data.
func (c *cli) printf(format string, args ...any) {
	_, err := fmt.Fprintln(c.stdout, inert(fmt.Sprintf(format, args...)))
	c.unprinted = cmp.Or(c.unprinted, err)
}

// notef writes a line that is no data.
func (c *cli) notef(format string, args ...any) {
	fmt.Fprintln(c.stderr, inert(fmt.Sprintf(format, args...)))
}

// inert keeps text from a script or a peer from steering the terminal.
func inert(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// relative names files as the user would, where they lie below the working directory.
func relative(problems configs.Problems) configs.Problems {
	problems = slices.Clone(problems)
	dir, _ := os.Getwd() // without it, no path is below it
	for i, p := range problems {
		if rel, err := filepath.Rel(dir, p.File); err == nil && filepath.IsLocal(rel) {
			problems[i].File = rel
		}
	}
	return problems
}
