package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A fingerprint tells in which variables two environments differ, and stores none of their names
// or values. It is a sorted run of [variable] records.
type fingerprint string

// A variable is a short salted hash of a name, one of its value, and a letter for its role.
type variable string

const (
	hashLength     = 6
	variableLength = 2*hashLength + 1
)

// The roles of a variable.
const (
	settingRole    = 's'
	credentialRole = 'c'
	searchPathRole = 'p'
)

func newVariable(salt, name, value string) variable {
	role := byte(settingRole)
	switch {
	case strings.EqualFold(name, "PATH"):
		role = searchPathRole
	case secret.IsCredential(name, value):
		role = credentialRole
	}
	// This runs for each variable of each server at every launch, so it allocates only its result.
	hashed := append(append(make([]byte, 0, 256), salt...), name...)
	nameSum := sha256.Sum256(hashed)
	valueSum := sha256.Sum256(append(append(hashed, '='), value...))
	record := hex.AppendEncode(make([]byte, 0, variableLength), nameSum[:hashLength/2])
	record = hex.AppendEncode(record, valueSum[:hashLength/2])
	return variable(append(record, role))
}

func (v variable) name() string { return string(v[:hashLength]) }
func (v variable) role() byte   { return v[variableLength-1] }

func newFingerprint(salt string, settings map[string]string) fingerprint {
	variables := make([]variable, 0, len(settings))
	for name, value := range settings {
		variables = append(variables, newVariable(salt, name, value))
	}
	return joinVariables(variables)
}

func joinVariables(variables []variable) fingerprint {
	slices.Sort(variables)
	var joined strings.Builder
	joined.Grow(len(variables) * variableLength)
	for _, v := range variables {
		joined.WriteString(string(v))
	}
	return fingerprint(joined.String())
}

// settingsOf returns the variables that can change what a server offers.
func settingsOf(s server.Spec) map[string]string {
	settings := server.Settings(s.Env)
	for name, value := range settings {
		followsFolder := value == s.Dir && strings.HasSuffix(name, "_PROJECT_DIR")
		if followsFolder || identifiesRun(name) && !secret.IsCredential(name, value) {
			delete(settings, name)
		}
	}
	return settings
}

// identifiesRun reports whether a name says that its value is the number of one process, window or job.
func identifiesRun(name string) bool {
	if strings.HasSuffix(name, "_PID") || name == "TRACEPARENT" {
		return true
	}
	subject, isID := strings.CutSuffix(name, "_ID")
	switch subject[strings.LastIndexByte(subject, '_')+1:] {
	case "SESSION", "WINDOW", "PANE", "TERMINAL", "RUN", "JOB", "TRACE":
		return isID
	}
	return false
}

// addEnvironments adds to a gap the variables that two fingerprints do not agree on.
func (g *gap) addEnvironments(a, b fingerprint) {
	for a != b {
		x := a.first()
		y := b.first()
		switch {
		case y == "" || x != "" && x.name() < y.name():
			g.addVariable(x, 1)
			a = a[variableLength:]
		case x == "" || y.name() < x.name():
			g.addVariable(y, 1)
			b = b[variableLength:]
		default:
			// Another value counts for more than none, since a setting that is absent has its default.
			if x != y && y.role() == credentialRole {
				g.addVariable(y, 2)
			} else if x != y {
				g.addVariable(x, 2)
			}
			a = a[variableLength:]
			b = b[variableLength:]
		}
	}
}

func (f fingerprint) first() variable { return variable(f[:min(len(f), variableLength)]) }

func (g *gap) addVariable(v variable, weight int) {
	switch v.role() {
	case credentialRole:
		g.lines |= acrossCredentials
		g.credentials = append(g.credentials, v.name())
	case searchPathRole:
		// Clients put folders of their own in PATH. What it decides is the program, which is compared
		// by itself, so PATH needs no proof that it is harmless.
		g.lines |= acrossSettings
		weight = 1
	default:
		g.lines |= acrossSettings
		g.settings = append(g.settings, v.name())
	}
	g.distance += weight
}
