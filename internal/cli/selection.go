package cli

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A selection says which config files a command works on.
type selection struct {
	configs []string
	client  string
	project bool
}

func (s *selection) bind(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&s.configs, "config", "c", nil, "use this config `file` instead of your clients' own; may be repeated")
	flags.StringVar(&s.client, "client", "", "use only the client with this `name`, such as claude-code or codex; with -c, say which client the file is for")
	flags.BoolVar(&s.project, "project", false, "also use the config files of the project in the working folder")
}

// only returns the client that --client names, or nil.
func (s selection) only() (*config.Client, error) {
	if s.client == "" {
		return nil, nil //nolint:nilnil // no client stands for all
	}
	client, err := config.ByID(s.client)
	if err != nil {
		return nil, badInput(err)
	}
	return client, nil
}

// files reads the selected files. One that was named must be readable; one that was found is there with its Err.
func (s selection) files() ([]*config.File, error) {
	client, err := s.only()
	if err != nil {
		return nil, err
	}
	if len(s.configs) == 0 {
		return config.Find(client, s.project), nil
	}
	var files []*config.File
	for _, path := range s.configs {
		file, err := config.Read(path, client)
		if err != nil {
			return nil, badInput(err)
		}
		if !slices.ContainsFunc(files, file.Same) {
			files = append(files, file)
		}
	}
	return files, nil
}

// filesAndPlugins is [selection.files] with the files of the clients' plugins, unless files were named.
func (s selection) filesAndPlugins() ([]*config.File, error) {
	files, err := s.files()
	if err != nil || len(s.configs) > 0 {
		return files, err
	}
	client, err := s.only()
	return append(files, config.Plugins(client)...), err
}

// entries returns all that the selected files hold, disabled and broken entries too.
// It warns about a file that it found and cannot read.
func (a *app) entries(sel selection) ([]config.Entry, error) {
	files, err := sel.files()
	return a.entriesOf(files), err
}

func (a *app) entriesOf(files []*config.File) []config.Entry {
	for _, file := range files {
		if file.Err != nil {
			a.warnf("%v", file.Err)
		}
	}
	return config.Entries(files)
}

// servers returns the selected servers that are switched on and apply in the working folder.
func (a *app) servers(sel selection) ([]server.Spec, error) {
	entries, err := a.entries(sel)
	return a.resolve(config.Effective(entries)), err
}

// resolve turns entries into servers with unique names, and warns about those that are broken.
// A server that several clients share is there once.
func (a *app) resolve(entries []config.Entry) []server.Spec {
	return slices.DeleteFunc(config.Servers(entries), func(s server.Spec) bool {
		if s.Broken != nil {
			a.warnf("%v", s.Broken)
		}
		return s.Broken != nil
	})
}
