package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
)

// This file decides which servers are warmed, and in which folders.

// A warmJob is one server to warm.
type warmJob struct {
	server  server.Spec
	options proxy.WarmOptions
	skipped string // why it must not be started, if so
}

// places says where the server will be started, or returns "" if it will not be.
func (j warmJob) places() string {
	own := "in " + config.Abbreviate(j.server.Dir)
	switch {
	case j.skipped != "":
		return ""
	case j.options.Folders == proxy.OwnFolder:
		return own
	case j.options.Folders == proxy.BothFolders:
		return own + " and in an empty folder"
	}
	return "in an empty folder"
}

func (c *warmCmd) jobs(command []string) ([]warmJob, error) {
	if len(command) > 0 || c.server.URL != "" {
		job, err := c.commandJob(command)
		return []warmJob{job}, err
	}
	files, err := c.selection.filesAndPlugins()
	if err != nil {
		return nil, err
	}
	var jobs []warmJob
	planner := newWarmPlanner(c.home())
	for _, entry := range config.Effective(c.entriesOf(files)) {
		isNamed := c.server.Name == "" || c.server.Name == entry.Name
		// Only a client's shell prefix puts preheat before a plugin's server, and only before a local one.
		isOutOfReach := entry.Scope == config.Plugin && (entry.Client.ShellPrefix == "" || entry.Transport != config.Stdio)
		if !isNamed || isOutOfReach || entry.ServesItself() {
			continue
		}
		// Whoever runs warm in a project means it, unless the client is known to distrust that project.
		job := planner.plan(entry, !distrustsHere(entry))
		if c.anywhere {
			job.moveAnywhere()
		}
		job.server.Options = job.server.Over(c.server.Options)
		jobs = append(jobs, job)
	}
	if jobs == nil && (c.selection.configs == nil || c.server.Name != "") {
		return nil, badInput(errors.New("there is no server to warm; name a config file with -c, or give a command after --"))
	}
	return jobs, nil
}

// commandJob warms a server that is given on the command line.
func (c *warmCmd) commandJob(command []string) (warmJob, error) {
	if c.selection.configs != nil {
		return warmJob{}, badInput(errFilesAndServer)
	}
	if err := finishHere(&c.server, command); err != nil {
		return warmJob{}, err
	}
	job := warmJob{server: c.server, options: proxy.WarmOptions{Client: c.selection.client}}
	if c.anywhere {
		job.moveAnywhere()
	}
	// A client may give the server other variables than this terminal does, and its entry says which.
	job.options.Environments = map[string][]string{}
	for _, entry := range config.Entries(config.Find(nil, false)) {
		configured, err := entry.Server()
		if err == nil && entry.Anywhere() && configured.ID() == job.server.ID() {
			job.options.Environments[entry.Client.ID] = configured.Env
		}
	}
	return job, nil
}

func (j *warmJob) moveAnywhere() {
	j.options.Folders = proxy.Anywhere
	if launcher.HasOwnCopy(j.server) {
		j.skipped = fmt.Sprintf("it runs the project's own %s, and in an empty folder npx would download a package of that name; leave out --anywhere",
			launcher.Read(j.server.Command).Package)
	}
}

// A warmPlanner turns entries into jobs. It reads each client's trusted projects only once,
// since they stand in a file that can have megabytes.
type warmPlanner struct {
	home     state.Dir
	projects map[*config.Client][]string
	trusts   map[clientFolder]bool
}

type clientFolder struct {
	client *config.Client
	dir    string
}

func newWarmPlanner(home state.Dir) *warmPlanner {
	return &warmPlanner{home: home, projects: map[*config.Client][]string{}, trusts: map[clientFolder]bool{}}
}

// jobFor warms an entry with its client's handshake, for wherever that client would run it.
// It uses no project but those that the client is known to trust.
func (p *warmPlanner) jobFor(entry config.Entry) warmJob { return p.plan(entry, false) }

func distrustsHere(entry config.Entry) bool {
	entry.Project, _ = os.Getwd() // Without a working folder there is no project to start in.
	return !entry.Trusted()
}

func (p *warmPlanner) plan(entry config.Entry, trustHere bool) warmJob {
	job := warmJob{server: specOf(entry)}
	if !entry.File.Guessed {
		job.options.Client = entry.Client.ID
	}
	job.skipped = entry.Blocked()
	if job.skipped == "" && entry.Anywhere() {
		p.chooseFolders(&job, entry, trustHere)
	}
	if job.skipped == "" && launcher.WouldDownloadUnasked(job.server, p.home.For(job.server)) {
		job.skipped = fmt.Sprintf("npx would download %s, but the entry may mean a project's own copy; preheat will learn its tools in its first session",
			launcher.Read(job.server.Command).Package)
	}
	return job
}

// specOf returns an entry's server, under the name that its shim has, which need not be its key.
func specOf(entry config.Entry) server.Spec {
	s, err := entry.Server()
	s.Name = cmp.Or(s.Name, entry.Name)
	s.Broken = err
	return s
}

// chooseFolders places a server that runs in whichever project its client is started in. It needs a
// real project's answer beside an empty folder's, and a server may run what it finds in a
// project, so that has to be one that the client trusts.
func (p *warmPlanner) chooseFolders(j *warmJob, entry config.Entry, trustHere bool) {
	j.options.InFolder = func(dir string) server.Spec { return specOf(entry.In(dir)) }
	here := j.server.Dir
	trusted := slices.DeleteFunc(p.trustedProjects(entry.Client), func(dir string) bool { return dir == here })
	if catalog.CanBeProject(here) && (trustHere || p.isTrusted(entry.Client, here)) {
		trusted = slices.Insert(trusted, 0, here)
	}

	if launcher.Read(j.server.Command).Name != "" {
		hasOwnCopy := func(dir string) bool { return launcher.HasOwnCopy(j.options.InFolder(dir)) }
		// In any other folder npx would fetch whatever the registry has under the same name.
		if i := slices.IndexFunc(trusted, hasOwnCopy); i >= 0 {
			j.server = j.options.InFolder(trusted[i])
			return
		}
		if hasOwnCopy(here) {
			j.skipped = fmt.Sprintf("it would run a program from %s, which its client has not been told to trust", config.Abbreviate(here))
			return
		}
	}

	j.options.Folders = proxy.BothFolders
	switch {
	case len(trusted) > 0:
		j.server = j.options.InFolder(trusted[0])
	case j.server.URL == "" && catalog.IsRealProject(here):
		j.options.Folders = proxy.ScratchFolder
	}
}

func (p *warmPlanner) isTrusted(client *config.Client, dir string) bool {
	key := clientFolder{client, dir}
	trusted, known := p.trusts[key]
	if !known {
		trusted = client.Trusts(dir)
		p.trusts[key] = trusted
	}
	return trusted
}

// trustedProjects returns the projects that a client trusts, beginning with the one last worked in.
func (p *warmPlanner) trustedProjects(client *config.Client) []string {
	projects, known := p.projects[client]
	if known {
		return slices.Clone(projects)
	}
	projects = slices.DeleteFunc(client.TrustedProjects(), func(dir string) bool { return !catalog.CanBeProject(dir) })
	changed := map[string]time.Time{}
	for _, dir := range projects {
		changed[dir] = lastChange(dir)
	}
	slices.SortStableFunc(projects, func(a, b string) int { return changed[b].Compare(changed[a]) })
	p.projects[client] = projects
	return slices.Clone(projects)
}

// lastChange guesses when a project was last worked in. Nearly every git command changes the .git folder.
func lastChange(dir string) time.Time {
	for _, path := range []string{filepath.Join(dir, ".git"), dir} {
		if info, err := os.Stat(path); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}
