package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	helpWidth = 80
	// usageIndent is the column in which what a flag does begins.
	usageIndent = 28
)

// A commandGroup is a heading in the main help, with the commands that stand under it.
type commandGroup struct {
	title string
	names []string
}

// commandGroups orders the commands as a new user meets them. A test checks that none is left out.
func commandGroups() []commandGroup {
	return []commandGroup{
		{"Get started", []string{"demo", "install", "set", "login", "uninstall"}},
		{"See what your servers do", []string{"status", "logs", "stats", "doctor", "profile"}},
		{"Start and stop servers", []string{"warm", "wait", "restart", "stop"}},
		{"Commands that a client starts", []string{"run", "serve", "hook"}},
		{"Other commands", []string{"mock", "completion", "help"}},
	}
}

// printHelp writes a command's --help. Paragraphs are wrapped here, so the texts may break their lines anywhere.
func printHelp(w io.Writer, command *cobra.Command) {
	description := command.Long
	if description == "" {
		description = command.Short + "."
	}
	if command.Parent() != nil && command.Parent().Name() == "completion" {
		fmt.Fprintln(w, description) // cobra's own text, which has commands to paste
	} else {
		printParagraphs(w, description)
	}

	usage := command.UseLine()
	if !command.HasParent() {
		usage = command.Name() + " COMMAND [flags]"
	}
	fmt.Fprintf(w, "Usage:\n  %s\n", usage)
	if command.HasExample() {
		fmt.Fprintf(w, "\nExamples:\n%s\n", command.Example)
	}
	printCommands(w, command)
	printFlags(w, command)
	if command.HasAvailableSubCommands() {
		fmt.Fprintf(w, "\nFor more about a command, run: %s COMMAND --help\n", command.CommandPath())
	}
}

func printParagraphs(w io.Writer, paragraphs string) {
	for paragraph := range strings.SplitSeq(paragraphs, "\n\n") {
		printBehind(w, "", paragraph)
		fmt.Fprintln(w)
	}
}

// printBehind writes words behind lead, and wraps them so that they stay to the right of it.
func printBehind(w io.Writer, lead, words string) {
	indent := strings.Repeat(" ", len(lead))
	for _, line := range text.Wrap(strings.ReplaceAll(words, "\n", " "), helpWidth-len(lead)) {
		fmt.Fprintln(w, lead+line)
		lead = indent
	}
}

func printCommands(w io.Writer, parent *cobra.Command) {
	groups := commandGroups()
	if parent.HasParent() {
		groups = []commandGroup{{title: "Commands"}}
		for _, command := range parent.Commands() {
			groups[0].names = append(groups[0].names, command.Name())
		}
	}
	for _, group := range groups {
		if len(group.names) > 0 {
			fmt.Fprintf(w, "\n%s:\n", group.title)
		}
		for _, name := range group.names {
			command, _, _ := parent.Find([]string{name})
			printBehind(w, fmt.Sprintf("  %-12s", name), command.Short)
		}
	}
}

// printFlags lists a command's own flags in the order in which they were bound, and those for each server apart from them.
func printFlags(w io.Writer, command *cobra.Command) {
	perServer := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(server.Options).Bind(perServer)
	flags := command.Flags()
	flags.SortFlags = false
	takesAll := true
	perServer.VisitAll(func(f *pflag.Flag) { takesAll = takesAll && flags.Lookup(f.Name) != nil })

	var own, forServers []*pflag.Flag
	flags.VisitAll(func(f *pflag.Flag) {
		switch {
		case f.Hidden || f.Name == "help":
		case takesAll && perServer.Lookup(f.Name) != nil:
			forServers = append(forServers, f)
		default:
			own = append(own, f)
		}
	})
	printFlagSection(w, "Flags", own)
	printFlagSection(w, "Flags for each server", forServers)
}

func printFlagSection(w io.Writer, title string, flags []*pflag.Flag) {
	if len(flags) > 0 {
		fmt.Fprintf(w, "\n%s:\n", title)
	}
	for _, f := range flags {
		value, usage := pflag.UnquoteUsage(f)
		names := "      --" + f.Name
		if f.Shorthand != "" {
			names = "  -" + f.Shorthand + ", --" + f.Name
		}
		names = strings.TrimRight(names+" "+value, " ")
		if len(names)+2 > usageIndent {
			fmt.Fprintln(w, names)
			names = ""
		}
		printBehind(w, fmt.Sprintf("%-*s", usageIndent, names), usage+defaultOf(f))
	}
}

// defaultOf words a flag's default, unless that is nothing.
func defaultOf(f *pflag.Flag) string {
	switch f.DefValue {
	case "", "0", "false", "[]":
		return ""
	}
	return " (default " + strings.Replace(f.DefValue, "m0s", "m", 1) + ")"
}
