package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

var (
	flagInHelp    = regexp.MustCompile(`(?m)^ {2}(?:(-\w), | {4})(--[\w-]+)`)
	commandInHelp = regexp.MustCompile(`(?m)^ {2}([a-z]+) {2,}[A-Z]`)
	longFlag      = regexp.MustCompile(`--[a-z][\w-]*`)
	// An invocation starts a line, or follows a prompt or another command's "--".
	invocation = regexp.MustCompile(`(?m)(?:^|^\$ |-- |/bin/)preheat ([^#\n]*)`)
)

// flagsByCommand maps each command that --help shows, such as "hook claude", to its flags.
// The empty name stands for preheat itself.
type flagsByCommand map[string][]string

func askBinary(t *testing.T) flagsByCommand {
	t.Helper()
	home := testkit.Home(t)
	commands := flagsByCommand{}
	queue := [][]string{nil}
	for len(queue) > 0 {
		words := queue[0]
		queue = queue[1:]
		help := testkit.Run(t, home, slices.Concat(words, []string{"--help"})...).Stdout
		name := strings.Join(words, " ")
		commands[name] = []string{"--help"}
		for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
			commands[name] = append(commands[name], match[1], match[2])
		}
		if len(commands[name]) == 1 {
			t.Fatalf("found no flags in:\n%s", help)
		}
		// Cobra makes these two, with all that is below them.
		if name == "help" || name == "completion" {
			continue
		}
		for _, child := range captures(commandInHelp, help) {
			queue = append(queue, slices.Concat(words, []string{child}))
		}
	}
	return commands
}

// commandLines returns the words after "preheat" in each command line that the page shows.
func (p page) commandLines(t *testing.T) [][]string {
	t.Helper()
	code := slices.Concat(p.blocks("sh"), p.blocks("ini"), captures(codeSpan, p.prose()))
	for _, step := range p.steps() {
		code = append(code, step.command)
	}
	joined := strings.ReplaceAll(strings.Join(code, "\n"), "\\\n", " ")
	var lines [][]string
	for _, line := range captures(invocation, joined) {
		words, err := shellquote.Split(line)
		if err != nil {
			t.Errorf("%s: preheat %s: %v", p.path, line, err)
		}
		lines = append(lines, words)
	}
	return lines
}

// unknownWord returns the command or flag that the binary lacks, or "" if it has them all.
func (commands flagsByCommand) unknownWord(words []string) string {
	name := ""
	for _, word := range words {
		deeper := strings.TrimSpace(name + " " + word)
		flag, _, _ := strings.Cut(strings.Trim(word, "[]"), "=")
		switch {
		case word == "--":
			return ""
		case commands[deeper] != nil:
			name = deeper
		case strings.HasPrefix(flag, "-"):
			if !slices.Contains(commands[name], flag) {
				return flag
			}
		case name == "":
			return word
		}
	}
	return ""
}

func TestEveryCommandLineUsesWhatExists(t *testing.T) {
	t.Parallel()
	commands := askBinary(t)
	testkit.Equal(t, "a wrong command", commands.unknownWord([]string{"instal"}), "instal")
	testkit.Equal(t, "another command's flag", commands.unknownWord([]string{"stop", "--purge"}), "--purge")
	checked := 0
	for _, p := range allPages(t) {
		for _, words := range p.commandLines(t) {
			checked++
			unknown := commands.unknownWord(words)
			if unknown != "" {
				t.Errorf("%s: preheat %s: there is no %s", p.path, strings.Join(words, " "), unknown)
			}
		}
	}
	if checked < len(commands) {
		t.Errorf("found only %d command lines in the manual", checked)
	}
}

func TestTheReferenceHasEveryCommandAndFlag(t *testing.T) {
	t.Parallel()
	var documented []string
	for _, p := range docsFolder(t) {
		documented = append(documented, longFlag.FindAllString(p.text, -1)...)
	}
	index := readPage(t, "docs/commands.md").text
	for name, flags := range askBinary(t) {
		if name != "" && name != "help" && !strings.Contains(index, "`"+name) {
			t.Errorf("docs/commands.md lacks the command %s", name)
		}
		for _, flag := range flags {
			if strings.HasPrefix(flag, "--") && !slices.Contains(documented, flag) {
				t.Errorf("no page under docs has %s, a flag of preheat %s", flag, name)
			}
		}
	}
}
