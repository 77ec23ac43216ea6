package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/overrides"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A setter is one run of the set command.
type setter struct {
	*app
	client  string
	project bool
	off     *bool // nil if the flag was not given
	reset   bool
	json    bool
	options server.Options
}

func (a *app) setCommand() *cobra.Command {
	s := setter{app: a}
	var off bool
	command := &cobra.Command{
		Use:   "set [NAME] [flags]",
		Short: "Store flags for one server, wherever it is configured",
		Long: `Set stores flags for every server with this name. That includes the servers of plugins and of a team's files,
which have no entry of yours to edit. The flags apply from the next session on. Without flags, set shows what is stored.

A flag that you wrote into an entry, or gave to install, wins over a stored one.`,
		Example: `  preheat set search --start spare
  preheat set db --project --deny 'drop_*'
  preheat set ide --client claude-code --off
  preheat set search --reset`,
		Args: atMostOneServer,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("off") {
				s.off = &off
			}
			return s.set(cmd.Context(), cmp.Or(args...))
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&s.client, "client", "", "apply the flags only in the client with this `name`, such as claude-code or codex")
	flags.BoolVar(&s.project, "project", false, "apply the flags only in this folder's project and its worktrees")
	flags.BoolVar(&off, "off", false, "run the server directly, without preheat; --off=false undoes this")
	flags.BoolVar(&s.reset, "reset", false, "clear what is stored, before any other flag is applied")
	flags.BoolVar(&s.json, "json", false, "print what is stored as JSON")
	s.options.Bind(flags)
	return command
}

func (s *setter) set(ctx context.Context, name string) error {
	target, err := s.target(name)
	if err != nil {
		return badInput(err)
	}
	stores := s.off != nil || len(s.options.GivenArgs()) > 0
	if !stores && !s.reset {
		return s.show(target)
	}
	if name == "" {
		return badInput(errors.New("name the server, as in: preheat set search --start spare"))
	}
	servers := serversNamed(name)
	for _, home := range homesOf(s.home(), servers) {
		err = changeOverrides(home, func(all overrides.List) overrides.List {
			if s.reset {
				all = slices.DeleteFunc(all, func(stored overrides.Override) bool { return within(stored, target) })
			}
			if stores {
				all = s.storeIn(all, target)
			}
			return all
		})
		if err != nil {
			return err
		}
	}
	release(ctx, s.keeper(), servers, "its flags were changed")
	if stores && len(servers) == 0 {
		s.warnf("no server named %q was found here; the flags are stored, and will apply to any server with this name", name)
	}
	return s.show(overrides.Override{Name: name})
}

// target returns an override with no flags, for the servers that the command is about.
func (s *setter) target(name string) (overrides.Override, error) {
	target := overrides.Override{Name: name, Client: s.client}
	if s.client != "" {
		_, err := config.ByID(s.client)
		if err != nil {
			return target, err
		}
	}
	if s.project {
		dir, err := os.Getwd()
		if err != nil {
			return target, err
		}
		target.Project = server.Project(dir)
	}
	return target, nil
}

// within reports whether an override is for no other servers than target is. An empty field of target matches any.
func within(o, target overrides.Override) bool {
	return cmp.Or(target.Name, o.Name) == o.Name && cmp.Or(target.Client, o.Client) == o.Client && cmp.Or(target.Project, o.Project) == o.Project
}

// storeIn lays the given flags over those that are stored for target.
func (s *setter) storeIn(all overrides.List, target overrides.Override) overrides.List {
	index := slices.IndexFunc(all, func(stored overrides.Override) bool { return within(stored, target) && within(target, stored) })
	if index < 0 {
		index = len(all)
		all = append(all, target)
	}
	stored := &all[index]
	earlier, _ := server.ParseOptions(stored.Flags) // a flag that this version does not know is dropped
	stored.Flags = s.options.Over(earlier).GivenArgs()
	stored.Off = cmp.Or(s.off, stored.Off)
	return all
}

// serversNamed returns the servers of a name in the user's configs, plugins and trusted project.
// A project that is not trusted may be a stranger's, and must not choose where preheat writes.
func serversNamed(name string) []server.Spec {
	var servers []server.Spec
	for _, entry := range config.Entries(slices.Concat(config.Find(nil, true), config.Plugins(nil))) {
		spec, err := entry.Server()
		if err == nil && spec.Name == name && entry.Trusted() {
			servers = append(servers, spec)
		}
	}
	return servers
}

func changeOverrides(home state.Dir, change func(overrides.List) overrides.List) error {
	_, err := home.Make()
	if err != nil {
		return err
	}
	unlock := state.LockIfPossible(home.Path(overrides.File+".lock"), time.Second)
	defer unlock()
	all, err := overrides.Load(home)
	if err != nil {
		return badInput(err)
	}
	return change(all).Save(home)
}

func (s *setter) show(target overrides.Override) error {
	all, err := overrides.Load(s.home())
	if err != nil {
		return badInput(err)
	}
	shown := slices.DeleteFunc(append(overrides.List{}, all...), func(o overrides.Override) bool { return !within(o, target) })
	if s.json {
		return printJSON(s.stdout, struct {
			Servers overrides.List `json:"servers"`
		}{shown})
	}
	for _, o := range shown {
		fmt.Fprintln(s.stdout, text.Line(describeOverride(o)))
	}
	if len(shown) == 0 {
		fmt.Fprintf(s.stdout, "Nothing is set for %s.\n", text.Line(cmp.Or(target.Name, "any server")))
	}
	return nil
}

func describeOverride(o overrides.Override) string {
	var where []string
	if o.Client != "" {
		where = append(where, o.Client)
	}
	if o.Project != "" {
		where = append(where, config.Abbreviate(o.Project))
	}
	words := []string{o.Name + ":"}
	if len(where) > 0 {
		words = []string{o.Name + " (in " + strings.Join(where, ", in ") + "):"}
	}
	if o.Off != nil && *o.Off {
		words = append(words, "--off")
	} else if o.Off != nil {
		words = append(words, "--off=false")
	}
	for _, word := range o.Flags {
		if !strings.HasPrefix(word, "--") {
			word = text.Word(word)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}
