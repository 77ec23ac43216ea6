package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// insiderWords are those that only someone who has read the code would know.
var insiderWords = regexp.MustCompile(`\b(opening|keeper|shim|catalogues?|t_ready)\b`)

func TestEveryCommandHasAPlaceInTheMainHelp(t *testing.T) {
	var grouped []string
	for _, group := range commandGroups() {
		grouped = append(grouped, group.names...)
	}
	for _, command := range new(app).commands(nil) {
		if slices.Contains(grouped, command.Name()) == command.Hidden {
			t.Errorf("%s must either be hidden or stand in one of commandGroups", command.Name())
		}
	}
}

func TestHelpFitsATerminalAndUsesPlainWords(t *testing.T) {
	var check func(command *cobra.Command)
	check = func(command *cobra.Command) {
		if command.Hidden {
			return
		}
		var help strings.Builder
		printHelp(&help, command)
		for line := range strings.SplitSeq(help.String(), "\n") {
			if utf8.RuneCountInString(line) > helpWidth {
				t.Errorf("%s: this line is too long: %s", command.CommandPath(), line)
			}
		}
		word := insiderWords.FindString(help.String())
		if word != "" {
			t.Errorf("%s: the help says %q", command.CommandPath(), word)
		}
		for _, child := range command.Commands() {
			check(child)
		}
	}
	root := new(app).rootCommand(nil)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.ResetCommands() // their help is cobra's own
	check(root)
}
