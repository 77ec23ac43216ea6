package launcher

import (
	"cmp"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// An installation is one copy of a package on disk.
type installation struct {
	manifest manifest // absent if the program was found by its name alone
	dir      string   // the folder of the manifest
	bin      string   // the program's name
	binDir   string   // the folder to put first on the PATH, if any

	// follows says that npx would ask the registry whether this copy is still the right one.
	follows bool
	// folder is set for a copy in the store.
	folder string
	// since is when a copy in npx's cache or in the store was installed.
	since time.Time
}

// errNotInstalled means that npx has yet to fetch the package.
var errNotInstalled = errors.New("the package is not installed yet")

// locate returns the copy that npx would run, as far as that can be known without the registry.
// Of the copies that npx would fetch, it takes the one that pick returns.
func (v *invocation) locate(pick picker) (installation, error) {
	// As in npm, --prefix makes the two one, and then nothing counts as global.
	hasGlobal := v.line.bin == "" && v.project.root != v.settings.get("prefix")
	if word := v.request.written; v.line.bin == "" {
		if v.project.declaresBin(word) {
			return installation{}, errors.New("the project itself provides the program")
		}
		if binDir := v.project.findBin(word); binDir != "" {
			return v.byBinName(binDir), nil
		}
		if hasGlobal && isFile(filepath.Join(v.settings.globalBin(), word)) {
			return v.byBinName(v.settings.globalBin()), nil
		}
	}
	fetched := v.fetched()
	if own := v.installedIn(v.project.root, ""); v.fits(own, fetched) {
		return own, nil
	}
	if v.project.holdsElsewhere(v.request.name) {
		return installation{}, errors.New("the project holds the package in a place that only npm can follow")
	}
	global := v.installedIn(v.settings.globalRoot(), v.settings.globalBin())
	if hasGlobal && v.fits(global, fetched) && isFile(filepath.Join(global.binDir, global.bin)) {
		return global, nil
	}
	if len(fetched) == 0 {
		return installation{}, errNotInstalled
	}
	return pick(fetched), nil
}

// byBinName returns a program that is found by its name, with the package that its link leads into.
func (v *invocation) byBinName(binDir string) installation {
	found := installation{bin: v.request.written, binDir: binDir}
	file, err := filepath.EvalSymlinks(filepath.Join(binDir, found.bin))
	if err != nil {
		return found
	}
	for folder := range foldersUp(filepath.Dir(file)) {
		if owner := readManifest(folder); owner.hasBin(found.bin) {
			found.manifest = owner
			found.dir = folder
			break
		}
	}
	if !found.manifest.Present() { // the program is a script that stands in for a link
		found.dir = filepath.Join(filepath.Dir(binDir), found.bin)
		found.manifest = readManifest(found.dir)
	}
	return found
}

func (v *invocation) installedIn(root, binDir string) installation {
	installed := readInstalled(root, v.request.name)
	if installed.name() != v.request.name {
		return installation{}
	}
	return installation{
		manifest: installed,
		dir:      filepath.Join(root, "node_modules", v.request.name),
		bin:      cmp.Or(v.line.bin, installed.defaultBin()),
		binDir:   binDir,
		follows:  v.request.selector == byTag,
	}
}

// fits reports whether npx would take a project's or a global copy. Under a tag it does so only
// if the registry names that version, so the latest that is known of the registry decides.
func (v *invocation) fits(found installation, fetched []installation) bool {
	if !found.manifest.Present() {
		return false
	}
	if v.request.selector != byTag {
		return v.request.accepts(found.manifest.version())
	}
	answer := v.store.lastAnswer()
	if len(fetched) > 0 && fetched[0].since.After(answer.Time) {
		return found.manifest.version() == fetched[0].manifest.version()
	}
	return found.manifest.version() == answer.Version
}

// fetched returns the whole copies in npx's cache and in the store, the newest first.
func (v *invocation) fetched() []installation {
	var copies []installation
	for _, folder := range v.store.folders() {
		if stored := v.fetchedInto(folder); stored.manifest.Present() {
			stored.folder = folder
			copies = append(copies, stored)
		}
	}
	slices.SortFunc(copies, newestFirst)
	cached := v.fetchedInto(v.settings.get("cache"))
	// Some servers keep data beside their code, so a version that npx fetches later does not replace the same one here.
	duplicate := len(copies) > 0 && copies[0].manifest.version() == cached.manifest.version() && cached.since.After(copies[0].since)
	if cached.manifest.Present() && !duplicate && !v.mayBeAnothers(cached) {
		copies = append(copies, cached)
	}
	slices.SortFunc(copies, newestFirst)
	return copies
}

func newestFirst(a, b installation) int { return b.since.Compare(a.since) }

// npxFolder returns where npx installs the package, if cache is npm's cache.
func (v *invocation) npxFolder(cache string) string {
	sum := sha512.Sum512([]byte(v.request.written))
	return filepath.Join(cache, "_npx", hex.EncodeToString(sum[:8]))
}

// fetchedInto returns the copy that npx has installed in a cache, unless it is still at work there.
func (v *invocation) fetchedInto(cache string) installation {
	root := v.npxFolder(cache)
	unpacked := modified(filepath.Join(root, "node_modules", v.request.name, "package.json"))
	// npm writes its list last. The minute is for a cache that was copied file by file.
	unlisted := unpacked.Sub(modified(lockfile(root))) > time.Minute
	if unpacked.IsZero() || unlisted && time.Since(unpacked) < updateLimit {
		return installation{}
	}
	found := v.installedIn(root, binFolder(root))
	found.since = unpacked
	found.follows = v.takesUpdates()
	return found
}

// takesUpdates reports whether npx replaces the copy in its cache when the registry has another.
func (v *invocation) takesUpdates() bool {
	switch v.request.selector {
	case byName, byTag:
		return true
	case byRange:
		return compareVersions(v.npm.version, "11.2") >= 0 // before that, any version in the range would do
	default:
		return false
	}
}

// mayBeAnothers reports whether the copy in npx's cache may not be the one that is meant. All projects
// and registries share that folder. The same name may be a stranger's package in another registry,
// and another project may have taken a version that this one's rules keep out.
func (v *invocation) mayBeAnothers(cached installation) bool {
	if !cached.follows { // then npx does not look at the source either
		return false
	}
	if v.settings.hasOwnVersionRules() {
		return true
	}
	lock := readJSON(lockfile(v.npxFolder(v.settings.get("cache"))))
	source := host(lock.Get("packages", "node_modules/"+v.request.name, "resolved").Text())
	return source != "" && source != host(v.settings.registry(v.request.name)) && source != v.store.lastAnswer().ArchiveHost
}

func host(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return address
	}
	return parsed.Host
}

// identity names the program for catalogues and kept processes. A package's version is enough,
// unless the package is linked from a folder in which someone works on it.
func (i installation) identity() string {
	if !i.manifest.Present() {
		return stamp(filepath.Join(i.binDir, i.bin))
	}
	source, err := filepath.EvalSymlinks(i.dir)
	if err != nil || strings.Contains(filepath.ToSlash(source), "/node_modules/") {
		return i.manifest.identity()
	}
	return i.manifest.identity() + " " + stamp(filepath.Join(source, i.manifest.binFile(i.bin)))
}

func stamp(file string) string { return fmt.Sprint(file, " ", modified(file).UnixNano()) }

// modified returns the zero time for a file that does not exist.
func modified(file string) time.Time {
	info, err := os.Stat(file)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
