package cli

import (
	"cmp"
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
	"github.com/preheat-mcp/preheat/internal/text"
)

type setOptions struct {
	client  string
	project bool
	off     *bool // nil if the flag was not given
	reset   bool
	json    bool
	server  server.Options
}

func (a *app) setCommand() *cobra.Command {
	var o setOptions
	var off bool
	command := &cobra.Command{
		Use:   "set [NAME] [flags]",
		Short: "Store flags for the servers of one name, wherever they are configured",
		Long: `Set stores the flags of preheat run for every server with this name, including those of plugins
and of a team's files, which have no entry that you could edit. They apply from the next session on.
A flag that you gave an entry wins over them; what install chose by itself does not.
With no flags, set shows what is stored.`,
		Example: `  preheat set search --start spare
  preheat set db --project --deny 'drop_*'
  preheat set ide --client claude-code --off
  preheat set search --reset`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("off") {
				o.off = &off
			}
			return a.set(cmp.Or(args...), o)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.client, "client", "", "only in the client with this `name`, such as claude-code or codex")
	flags.BoolVar(&o.project, "project", false, "only in the project of the working folder, and in its worktrees")
	flags.BoolVar(&off, "off", false, "leave the server entirely alone: preheat gives way to its command")
	flags.BoolVar(&o.reset, "reset", false, "clear what is stored, before any other flag is applied")
	flags.BoolVar(&o.json, "json", false, "print what is stored as JSON")
	o.server.Bind(flags)
	return command
}

func (a *app) set(name string, o setOptions) error {
	target, err := o.target(name)
	if err != nil {
		return badInput(err)
	}
	stores := o.off != nil || len(o.server.GivenArgs()) > 0
	if !stores && !o.reset {
		return a.showOverrides(target, o.json)
	}
	if name == "" {
		return badInput(errors.New("name the server: preheat set NAME [flags]"))
	}
	servers := serversNamed(name)
	for _, home := range a.homesOf(servers) {
		err = changeOverrides(home, func(all server.Overrides) server.Overrides {
			if o.reset {
				all = slices.DeleteFunc(all, func(stored server.Override) bool { return within(stored, target) })
			}
			if stores {
				all = o.storeIn(all, target)
			}
			return all
		})
		if err != nil {
			return err
		}
	}
	for _, spec := range servers {
		a.release(spec, "its flags were changed")
	}
	if stores && len(servers) == 0 {
		a.warnf("no server named %q was found here; the flags hold for any that has or gets this name", name)
	}
	return a.showOverrides(server.Override{Name: name}, o.json)
}

// target returns an override with no flags, for the servers that the command is about.
func (o setOptions) target(name string) (server.Override, error) {
	target := server.Override{Name: name, Client: o.client}
	if o.client != "" {
		_, err := config.ByID(o.client)
		if err != nil {
			return target, err
		}
	}
	if o.project {
		dir, err := os.Getwd()
		if err != nil {
			return target, err
		}
		target.Project = server.Project(dir)
	}
	return target, nil
}

// within reports whether an override is for no other servers than target is. An empty field of target matches any.
func within(o, target server.Override) bool {
	return cmp.Or(target.Name, o.Name) == o.Name && cmp.Or(target.Client, o.Client) == o.Client && cmp.Or(target.Project, o.Project) == o.Project
}

// storeIn lays the given flags over those that are stored for target.
func (o setOptions) storeIn(all server.Overrides, target server.Override) server.Overrides {
	index := slices.IndexFunc(all, func(stored server.Override) bool { return within(stored, target) && within(target, stored) })
	if index < 0 {
		index = len(all)
		all = append(all, target)
	}
	stored := &all[index]
	earlier, _ := server.ParseOptions(stored.Flags) // a flag that this version does not know is dropped
	stored.Flags = o.server.Over(earlier).GivenArgs()
	stored.Off = cmp.Or(o.off, stored.Off)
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

// homesOf returns the usual state folder, and any other that one of the servers uses.
func (a *app) homesOf(servers []server.Spec) []state.Dir {
	homes := []state.Dir{a.home()}
	for _, spec := range servers {
		if !slices.Contains(homes, spec.StateDir(a.home())) {
			homes = append(homes, spec.StateDir(a.home()))
		}
	}
	return homes
}

func changeOverrides(home state.Dir, change func(server.Overrides) server.Overrides) error {
	_, err := home.Make()
	if err != nil {
		return err
	}
	unlock := state.LockIfPossible(home.Path(server.OverridesFile+".lock"), time.Second)
	defer unlock()
	all, err := server.LoadOverrides(home)
	if err != nil {
		return badInput(err)
	}
	return change(all).Save(home)
}

func (a *app) showOverrides(target server.Override, asJSON bool) error {
	all, err := server.LoadOverrides(a.home())
	if err != nil {
		return badInput(err)
	}
	shown := slices.DeleteFunc(append(server.Overrides{}, all...), func(o server.Override) bool { return !within(o, target) })
	if asJSON {
		return printJSON(a.stdout, struct {
			Servers server.Overrides `json:"servers"`
		}{shown})
	}
	for _, o := range shown {
		fmt.Fprintln(a.stdout, text.Line(describeOverride(o)))
	}
	if len(shown) == 0 {
		fmt.Fprintf(a.stdout, "Nothing is set for %s.\n", text.Line(cmp.Or(target.Name, "any server")))
	}
	return nil
}

func describeOverride(o server.Override) string {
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
