package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const (
	windows         = runtime.GOOS == "windows"
	defaultRegistry = "https://registry.npmjs.org/"
	settingPrefix   = "npm_config_"
)

// variables are an environment as KEY=value, of whose duplicates the last counts.
type variables []string

func (v variables) lookup(name string) (value string, set bool) {
	for _, variable := range slices.Backward(v) {
		key, value, _ := strings.Cut(variable, "=")
		if key == name || windows && strings.EqualFold(key, name) {
			return value, true
		}
	}
	return "", false
}

func (v variables) get(name string) string {
	value, _ := v.lookup(name)
	return value
}

func (v *variables) set(name, value string) { *v = append(*v, name+"="+value) }

// settings are npm's, for one line in one folder and environment.
type settings struct {
	home, dir string
	// The sources, from the strongest to the weakest.
	flags, environment, project, user, global, builtin, defaults map[string]string
}

var (
	// pathSettings are relative to the working folder, or begin with a tilde.
	pathSettings = []string{"cache", "cafile", "globalconfig", "init-module", "logs-dir", "node-gyp", "prefix", "userconfig"}
	// redirectingSettings make npx run something else, somewhere else, or through another shell.
	redirectingSettings = []string{"call", "global", "location", "script-shell", "workspace", "workspaces"}
	// versionSettings decide which version a name or a range means. Two of them keep out releases that are too young to trust.
	versionSettings = []string{"before", "min-release-age", "tag"}
	// unexportedSettings are deprecated or private, and npm keeps them from the programs that it runs.
	unexportedSettings = []string{
		"also", "cache-max", "cache-min", "cert", "dev", "global-style", "if-present", "include-workspace-root",
		"init.author.email", "init.author.name", "init.author.url", "init.license", "init.module", "init.version",
		"key", "legacy-bundling", "min-release-age", "only", "optional", "production", "shrinkwrap",
	}
)

// loadSettings reads npm's settings in npm's order, in which one file can say where the next is.
func loadSettings(n npm, line Line, dir, projectDir string, env variables) (s *settings, err error) {
	s = &settings{home: env.get("HOME"), dir: dir, flags: line.flags, environment: environmentSettings(env)}
	if s.home == "" && windows {
		s.home = env.get("USERPROFILE")
	}
	if s.home == "" {
		s.home, err = os.UserHomeDir()
		if err != nil {
			return nil, err
		}
	}
	s.defaults = defaultSettings(n, env)
	s.builtin, err = readNpmrc(filepath.Join(n.root, "npmrc"), env)
	if err != nil {
		return nil, err
	}
	if file := filepath.Join(projectDir, ".npmrc"); file != s.get("userconfig") {
		s.project, err = readNpmrc(file, env)
		if err != nil {
			return nil, err
		}
	}
	s.user, err = readNpmrc(s.get("userconfig"), env)
	if err != nil {
		return nil, err
	}
	s.defaults["globalconfig"] = filepath.Join(s.get("prefix"), "etc", "npmrc")
	if compareVersions(n.version, "12") >= 0 {
		s.defaults["global-ignore-file"] = filepath.Join(s.get("prefix"), "etc", "npmignore")
	}
	s.global, err = readNpmrc(s.get("globalconfig"), env)
	if err != nil {
		return nil, err
	}
	return s, s.check()
}

func defaultSettings(n npm, env variables) map[string]string {
	prefix := filepath.Join(env.get("DESTDIR"), filepath.Dir(filepath.Dir(n.node)))
	cache := "~/.npm"
	if windows {
		prefix = filepath.Dir(n.node)
		cache = cmp.Or(env.get("LOCALAPPDATA"), "~") + "/npm-cache"
	}
	return map[string]string{
		"cache":       cache,
		"init-module": "~/.npm-init.js",
		"node-gyp":    filepath.Join(n.root, "node_modules", "node-gyp", "bin", "node-gyp.js"),
		"noproxy":     "",
		"prefix":      cmp.Or(env.get("PREFIX"), prefix),
		"userconfig":  "~/.npmrc",
	}
}

func environmentSettings(env variables) map[string]string {
	values := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		key, isSetting := strings.CutPrefix(strings.ToLower(name), settingPrefix)
		if isSetting && key != "" && value != "" {
			values[key[:1]+strings.ReplaceAll(key[1:], "_", "-")] = expand(strings.TrimSpace(value), env)
		}
	}
	return values
}

// check fails if a setting takes npx off the way that this package follows.
func (s *settings) check() error {
	for _, key := range redirectingSettings {
		if s.isOn(key) {
			return fmt.Errorf("npm's setting %s is on", key)
		}
	}
	if s.omitsDevelopment() && s.includesDevelopment() {
		return errors.New("npm's settings both omit and include development packages")
	}
	if s.get("package") != s.flags["package"] {
		return fmt.Errorf("npm's setting package names %s", s.get("package"))
	}
	return nil
}

// omitsDevelopment reports whether any source leaves development packages out. npm then sets
// NODE_ENV, even if a stronger source has another list.
func (s *settings) omitsDevelopment() bool {
	return slices.ContainsFunc(s.sources(), func(source map[string]string) bool {
		omitted := strings.Fields(source["omit"])
		return slices.Contains(omitted, "dev") || source["production"] == "true" || strings.HasPrefix(source["only"], "prod")
	})
}

// includesDevelopment reports whether any source may take that back.
func (s *settings) includesDevelopment() bool {
	return slices.ContainsFunc(s.sources(), func(source map[string]string) bool {
		return source["include"] != "" || source["also"] != "" || source["dev"] != "" || source["production"] == "false"
	})
}

func (s *settings) sources() []map[string]string {
	return []map[string]string{s.flags, s.environment, s.project, s.user, s.global, s.builtin, s.defaults}
}

func (s *settings) get(key string) string {
	for _, source := range s.sources() {
		value, set := source[key]
		switch {
		case !set:
			continue
		case value == "null":
			return ""
		case slices.Contains(pathSettings, key):
			return s.absolute(value)
		}
		return value
	}
	return ""
}

func (s *settings) absolute(path string) string {
	if len(path) > 1 && path[0] == '~' && os.IsPathSeparator(path[1]) {
		return filepath.Join(s.home, path[2:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.dir, path)
}

func (s *settings) isOn(key string) bool {
	value := s.get(key)
	return value != "" && value != "false"
}

// registry returns the address at which npm asks for a package.
func (s *settings) registry(name string) string {
	scope, _, _ := strings.Cut(name, "/")
	return cmp.Or(s.get(scope+":registry"), s.get("registry"), defaultRegistry)
}

// versionRules returns those of versionSettings that are set, as key=value.
func (s *settings) versionRules() []string {
	var rules []string
	for _, key := range versionSettings {
		if s.isOn(key) {
			rules = append(rules, key+"="+s.get(key))
		}
	}
	return rules
}

// hasOwnVersionRules reports whether the project or the environment has rules that the user's other runs of npx lack.
func (s *settings) hasOwnVersionRules() bool {
	return slices.ContainsFunc(versionSettings, func(key string) bool { return s.project[key] != "" || s.environment[key] != "" })
}

// export adds to env the settings that npm passes on. Credentials begin with one of "_@/", and stay out.
func (s *settings) export(env *variables) {
	all := map[string]string{}
	for _, source := range s.sources() {
		maps.Copy(all, source)
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		_, isFlag := s.flags[key]
		_, isVariable := s.environment[key]
		if key == "" || strings.ContainsAny(key[:1], "_@/") || slices.Contains(unexportedSettings, key) || isVariable && !isFlag {
			continue
		}
		value := s.get(key)
		if value == "false" {
			value = ""
		}
		env.set(settingPrefix+strings.ToLower(strings.ReplaceAll(key, "-", "_")), value)
	}
}

// globalBin returns the folder of the programs that `npm install --global` installs.
func (s *settings) globalBin() string {
	if windows {
		return s.get("prefix")
	}
	return filepath.Join(s.get("prefix"), "bin")
}

// globalRoot returns the folder whose node_modules holds the global packages.
func (s *settings) globalRoot() string {
	if windows {
		return s.get("prefix")
	}
	return filepath.Join(s.get("prefix"), "lib")
}
