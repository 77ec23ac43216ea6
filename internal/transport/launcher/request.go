package launcher

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/semver"
)

// A selector is the way in which a line chooses among a package's versions.
type selector int

const (
	byName     selector = iota // pkg
	byTag                      // pkg@latest
	byRange                    // pkg@^1.2
	byWildcard                 // pkg@*
	byPin                      // pkg@1.2.3
)

// A request names a package in a registry, and the versions of it that will do.
type request struct {
	written  string
	name     string
	selector selector
	// A pin is the version lowest. A range runs from there up to, but without, limit, if that is set.
	lowest, limit string
}

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// parseRequest reads a package as it is written after npx. It fails for whatever does not come from
// a registry (a folder, an archive, a git address, an alias) and for ranges of several parts.
func parseRequest(written string) (request, bool) {
	r := request{written: written, name: written}
	version := ""
	if at := strings.LastIndex(written, "@"); at > 0 {
		r.name = written[:at]
		version = written[at+1:]
	}
	if !isPackageName(r.name) || isArchive(written) {
		return r, false
	}
	switch {
	case r.name == written:
		r.selector = byName
	case version == "*":
		r.selector = byWildcard
	case isWholeVersion(version):
		r.selector = byPin
		r.lowest = version
	case isTag(version):
		r.selector = byTag
	default:
		r.selector = byRange
		r.lowest, r.limit = rangeBounds(version)
		return r, r.lowest != ""
	}
	return r, true
}

func isPackageName(name string) bool {
	if scoped, hasScope := strings.CutPrefix(name, "@"); hasScope {
		scope, rest, _ := strings.Cut(scoped, "/")
		return isPlainWord(scope) && isPlainWord(rest)
	}
	return isPlainWord(name)
}

// isPlainWord reports whether a word means only itself to npm, to a shell and as a file's name.
func isPlainWord(word string) bool {
	return word != "" && strings.Trim(word, letters+digits+"._-") == "" && strings.ContainsAny(word[:1], letters+digits)
}

func isArchive(written string) bool {
	lower := strings.ToLower(written)
	return slices.ContainsFunc([]string{".tgz", ".tar", ".tar.gz"}, func(suffix string) bool {
		return strings.HasSuffix(lower, suffix)
	})
}

func isWholeVersion(version string) bool {
	return version != "" && semver.Canonical("v"+version) == "v"+version
}

// isTag reports whether a word cannot be read as a version or a range, as "v2" and "x" can.
func isTag(word string) bool {
	start, _, _ := strings.Cut(strings.TrimPrefix(word, "v"), ".")
	isNumber := start != "" && strings.ContainsAny(start[:1], digits)
	return isPlainWord(word) && !isNumber && !strings.EqualFold(start, "x")
}

// rangeBounds returns the bounds of a range such as "1", "1.2.x", "~1.2", "^1.2.3" or ">=1", or else "".
func rangeBounds(written string) (lowest, limit string) {
	version := strings.TrimLeft(written, "^~>=")
	operator := strings.TrimSuffix(written, version)
	for range 2 {
		version = strings.TrimSuffix(strings.TrimSuffix(version, ".x"), ".*")
	}
	if strings.Trim(version, digits+".") != "" || !semver.IsValid("v"+version) {
		return "", ""
	}
	lowest = semver.Canonical("v" + version)[1:]
	parts := strings.Split(version, ".")
	fixed := len(parts) // how many parts a version must share with the lowest
	switch operator {
	case "":
	case ">=":
		return lowest, ""
	case "~":
		fixed = min(fixed, 2)
	case "^":
		if first := slices.IndexFunc(parts, func(part string) bool { return part != "0" }); first >= 0 {
			fixed = first + 1
		}
	default:
		return "", ""
	}
	last, err := strconv.Atoi(parts[fixed-1])
	if err != nil {
		return "", ""
	}
	parts[fixed-1] = strconv.Itoa(last + 1)
	return lowest, strings.Join(parts[:fixed], ".")
}

// accepts reports whether a version will do. It cannot say for a tag, which only the registry knows.
func (r request) accepts(version string) bool {
	switch r.selector {
	case byPin:
		return compareVersions(version, r.lowest) == 0
	case byRange:
		below := r.limit == "" || compareVersions(version, r.limit) < 0
		return semver.Prerelease("v"+version) == "" && compareVersions(version, r.lowest) >= 0 && below
	default:
		return true
	}
}

func compareVersions(a, b string) int { return semver.Compare("v"+a, "v"+b) }
