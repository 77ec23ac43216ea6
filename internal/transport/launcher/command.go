package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// command returns the server with the command, folder and environment that npx would give its program.
func (v *invocation) command(found installation) (server.Spec, error) {
	s := v.server
	if !isPlainWord(found.bin) {
		return s, errors.New("the package has no single program with a plain name")
	}
	nodeVersion, err := v.npm.nodeVersion(v.store.home)
	if err != nil {
		return s, err
	}
	s.Dir = cmp.Or(v.project.workspace, v.dir)
	s.Env = v.environment(found, s.Dir, nodeVersion)
	s.Command = append([]string{found.bin}, v.line.args...)
	s.Command, err = proc.Resolve(s)
	if err != nil {
		return s, err
	}
	if found.binDir != "" && filepath.Dir(s.Command[0]) != found.binDir { // the PATH has another of that name
		return s, errors.New("the installed program has gone")
	}
	v.useCompileCache(&s, nodeVersion)
	return s, nil
}

// environment returns the variables that npm, and the shell that it uses, set for a program run in dir.
func (v *invocation) environment(found installation, dir, nodeVersion string) variables {
	env := slices.Clone(v.env)
	v.settings.export(&env)
	env.set("PATH", v.path(found, dir))
	env.set("HOME", v.settings.home)
	env.set("INIT_CWD", v.dir)
	env.set("NODE", v.npm.node)
	env.set("COLOR", v.color())
	env.set("EDITOR", v.editor())
	if options := v.settings.get("node-options"); options != "" {
		env.set("NODE_OPTIONS", options)
	}
	if v.settings.omitsDevelopment() {
		env.set("NODE_ENV", "production")
	}
	if !windows && !sameFile(env.get("PWD"), dir) {
		env.set("PWD", dir)
	}
	env.set("npm_command", "exec")
	env.set("npm_lifecycle_event", "npx")
	env.set("npm_lifecycle_script", v.quoted(found.bin))
	env.set("npm_execpath", v.npm.script("npm"))
	env.set("npm_node_execpath", v.npm.node)
	env.set("npm_config_global_prefix", v.settings.get("prefix"))
	env.set("npm_config_local_prefix", v.project.root)
	env.set("npm_config_npm_version", v.npm.version)
	env.set("npm_config_user_agent", v.userAgent(nodeVersion))
	env.set("npm_package_json", filepath.Join(dir, "package.json"))
	for _, field := range []string{"name", "version", "config", "engines"} {
		env.setTree("npm_package_"+field, v.project.manifest.Get(field))
	}
	for _, b := range v.project.manifest.bins() {
		env.set("npm_package_bin_"+b.name, b.file)
	}
	return env
}

// path returns the PATH on which a server finds its own program and those of its dependencies.
func (v *invocation) path(found installation, dir string) string {
	var folders []string
	if found.binDir != "" {
		folders = append(folders, found.binDir)
	}
	for folder := range foldersUp(dir) {
		folders = append(folders, binFolder(folder))
	}
	gyp := filepath.Join(v.npm.root, "node_modules", "@npmcli", "run-script", "lib", "node-gyp-bin")
	return strings.Join(append(folders, gyp, v.env.get("PATH")), string(filepath.ListSeparator))
}

// quoted returns a program's name as this npm hands it to the shell.
func (v *invocation) quoted(name string) string {
	switch {
	case windows || compareVersions(v.npm.version, "11.4") < 0:
		return name
	case compareVersions(v.npm.version, "11.17") < 0:
		return `"` + name + `"`
	default:
		return "'" + name + "'"
	}
}

func (v *invocation) color() string {
	if v.settings.get("color") == "always" {
		return "1"
	}
	return "0" // a server's output is never a terminal
}

func (v *invocation) editor() string {
	fallback := "vi"
	if windows {
		fallback = v.env.get("SYSTEMROOT") + `\notepad.exe`
	}
	return cmp.Or(v.settings.get("editor"), v.env.get("EDITOR"), v.env.get("VISUAL"), fallback)
}

func (v *invocation) userAgent(nodeVersion string) string {
	template := cmp.Or(v.settings.get("user-agent"), "npm/{npm-version} node/{node-version} {platform} {arch} workspaces/{workspaces}")
	nodeNames := map[string]string{"windows": "win32", "amd64": "x64", "386": "ia32"}
	return strings.TrimSpace(strings.NewReplacer(
		"{npm-version}", v.npm.version,
		"{node-version}", "v"+nodeVersion,
		"{platform}", cmp.Or(nodeNames[runtime.GOOS], runtime.GOOS),
		"{arch}", cmp.Or(nodeNames[runtime.GOARCH], runtime.GOARCH),
		"{workspaces}", strconv.FormatBool(v.project.workspace != ""),
		"{ci}", "",
	).Replace(template))
}

// setTree sets a variable for each leaf of a JSON value, named by its path.
func (v *variables) setTree(name string, value jsonrpc.Value) {
	switch {
	case !value.Present():
	case value.IsObject():
		for key, member := range value.Members() {
			v.setTree(name+"_"+key.Text(), member)
		}
	case value.IsArray():
		for i, item := range slices.Collect(value.Items()) {
			v.setTree(fmt.Sprint(name, "_", i), item)
		}
	case value.IsString():
		v.set(name, value.Text())
	case value.IsNumber() || value.IsTrue():
		v.set(name, string(value))
	default:
		v.set(name, "")
	}
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
