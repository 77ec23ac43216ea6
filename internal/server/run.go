package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
)

// Bind adds the flags that name and locate one server. Its options have their own [Options.Bind].
func (s *Spec) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&s.Name, "name", "", "call the server by this `name` in messages and logs (default: taken from its command)")
	flags.StringVar(&s.URL, "url", "", "reach a remote server at this `URL` instead of running a command")
	flags.StringArrayVar(&s.headerLines, "header", nil, "send this `'Name: value'` with every request to --url; ${VAR} in the value is taken from the environment")
}

// Finish completes a server whose flags were parsed, with the command that followed them.
// Its errors never quote a header or the URL, which may hold a secret.
func (s *Spec) Finish(command []string) error {
	s.Command = command
	for _, line := range s.headerLines {
		name, value, found := strings.Cut(line, ":")
		if !found || strings.TrimSpace(name) == "" {
			return errors.New("--header takes 'Name: value'")
		}
		s.Headers = append(s.Headers, Header{strings.TrimSpace(name), strings.TrimSpace(value)})
	}
	s.headerLines = nil
	switch {
	case s.URL == "" && len(command) == 0:
		return errors.New("give the server's command after --, or its address with --url")
	case s.URL != "" && len(command) > 0:
		return errors.New("give a command or --url, not both")
	case s.URL == "" && len(s.Headers) > 0:
		return errors.New("--header needs --url")
	case s.URL != "" && !IsWebURL(s.URL):
		return errors.New("--url must be an http:// or https:// address")
	case s.Name == "":
		s.Name = s.DefaultName()
	}
	return nil
}

// ExpandHeaders replaces ${VAR} and ${VAR:-default} in the values of headers that --header gave, from
// s.Env. That keeps a token off the command line, which every user of the machine can read.
func (s *Spec) ExpandHeaders() error {
	s.Headers = slices.Clone(s.Headers)
	for i, header := range s.Headers {
		value, err := s.expand(header.Value)
		if err != nil {
			return err
		}
		s.Headers[i].Value = value
	}
	return nil
}

// expand leaves a dollar sign without braces alone, unlike os.Expand, since keys and passwords have them.
func (s *Spec) expand(value string) (string, error) {
	before, rest, opened := strings.Cut(value, "${")
	reference, after, closed := strings.Cut(rest, "}")
	if !opened || !closed {
		return value, nil
	}
	after, err := s.expand(after)
	if err != nil {
		return "", err
	}
	name, fallback, hasFallback := strings.Cut(reference, ":-")
	if !isVariableName(name) {
		return before + "${" + reference + "}" + after, nil
	}
	var found string
	for _, variable := range s.Env {
		if value, isIt := strings.CutPrefix(variable, name+"="); isIt {
			found = value
		}
	}
	if found == "" && !hasFallback {
		return "", fmt.Errorf("--header uses ${%s}, which is empty or not set; set it, or list it in the entry's env", name)
	}
	return before + cmp.Or(found, fallback) + after, nil
}

func isVariableName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// IsWebURL reports whether s is an HTTP or HTTPS address.
func IsWebURL(s string) bool {
	address, err := url.Parse(s)
	return err == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
}

// ParseRun reads the arguments that follow `preheat run` in a wrapped entry.
func ParseRun(args []string) (s Spec, err error) {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	flags.StringVar(&s.Home, "home", "", "")
	s.Bind(flags)
	s.Options.Bind(flags)
	s.Wrapping.Bind(flags)
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	err = s.Finish(flags.Args())
	return s, err
}
