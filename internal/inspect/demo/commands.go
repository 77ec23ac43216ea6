package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// wrap returns s behind `preheat run` or `preheat warm`. Of its own options only the start
// timeout and --launcher stay: a comparison must not run a user's --on-failure, nor hide a tool.
func (r *run) wrap(command string, home state.Dir, s server.Spec, mode server.StartMode, flags ...string) server.Spec {
	options := server.Options{Start: mode, StartTimeout: s.StartTimeout, Deadline: patience(s), Launcher: s.Launcher}
	if mode.Kept() {
		options.Idle = patience(s) // in case this process is killed before it can stop them
	}
	s.Command = slices.Concat(
		[]string{r.Binary, command, "--home", string(home), "--name", s.Name}, options.Args(), flags, []string{"--"}, s.Command)
	return s
}

// patience bounds each wait for a server.
func patience(s server.Spec) time.Duration { return s.WithDefaults().StartTimeout }

// warm warms the servers side by side, and returns for each why it failed, or nil.
func (r *run) warm(ctx context.Context, home state.Dir, mode server.StartMode) []error {
	causes := make([]error, len(r.Servers))
	var warming sync.WaitGroup
	for i, s := range r.Servers {
		if s.URL != "" {
			causes[i] = errors.New("a remote server has no process to start")
			continue
		}
		warming.Go(func() {
			var output []byte
			output, causes[i] = execute(ctx, r.wrap("warm", home, s, mode, "--json"))
			for outcome := range jsonrpc.Value(output).Get("servers").Items() {
				if cause := outcome.Get("cause").Text(); cause != "" {
					causes[i] = errors.New(text.Line(cause))
				}
			}
		})
	}
	warming.Wait()
	return causes
}

// execute runs a preheat command and returns its stdout. An error quotes its stderr.
func execute(ctx context.Context, s server.Spec) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, s.Command[0], s.Command[1:]...)
	// A spare goes only to a session with its environment, so this is the one that a session gets.
	cmd.Env = proc.Environment(s)
	cmd.Dir = s.Dir
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	// Asked politely, it stops its servers before it exits. Where it cannot be asked, the delay ends in a kill.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 5 * time.Second
	err := cmd.Run()
	if err == nil {
		return stdout.Bytes(), nil
	}
	if said := strings.TrimSpace(s.Secrets().Line(stderr.String())); said != "" {
		err = errors.New(text.Clip(said, 400))
	}
	return stdout.Bytes(), err
}

// A ConfigFile is a client's config, in the most common format.
type ConfigFile struct {
	Servers map[string]ConfigEntry `json:"mcpServers"`
}

// A ConfigEntry is one local server in a [ConfigFile].
type ConfigEntry struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

// Config returns a client's config file that holds these servers' commands.
func Config(servers []server.Spec) []byte {
	file := ConfigFile{Servers: map[string]ConfigEntry{}}
	for _, s := range servers {
		file.Servers[s.Name] = ConfigEntry{s.Command[0], s.Command[1:]}
	}
	config, _ := json.Marshal(file) // strings always encode
	return config
}

// Args returns the arguments of the `preheat wait` that gates on n.
func (n Need) Args(config string) []string {
	args := []string{"wait", "--json", "-c", config, "--need", strings.Join(n.Servers, ",")}
	if n.Deadline > 0 {
		args = append(args, "--deadline", n.Deadline.String())
	}
	return args
}

func (r *run) wait(ctx context.Context, need Need) (Gate, error) {
	gate := Gate{Need: need.Servers, DeadlineMS: text.Millis(need.Deadline)}
	output, err := execute(ctx, r.self(r.home, need.Args(r.home.Path(configName))...))
	// A server that is missing at the deadline sets the exit status, and is a result all the same.
	if json.Unmarshal(output, &gate.Result) != nil {
		return gate, fmt.Errorf("preheat wait gave no result: %w", err)
	}
	return gate, nil
}

// stopAll ends what the sessions have left running: spares, boots that go on, and updates.
func (r *run) stopAll() error {
	var stopping errgroup.Group
	for _, home := range append(r.keepers, r.home) {
		stopping.Go(func() error {
			_, err := execute(context.Background(), r.self(home, "stop"))
			return err
		})
	}
	return stopping.Wait()
}

func (r *run) self(home state.Dir, args ...string) server.Spec {
	return server.Spec{Command: slices.Concat([]string{r.Binary, "--home", string(home)}, args)}
}
