package catalog

import (
	"bytes"
	"os"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

// This file reads catalogues of format 1, which had a file for each folder and one for those learned
// in an empty folder. They are never written, and are pruned as they age.

// anywhereName stood for the folder in the name of the file that was learned in an empty one.
const anywhereName = "\x00anywhere"

// readFormat1 returns the old variants that current does not rule out, as if they had been stored in it.
func (s *Store) readFormat1(current *file, here origin) []variant {
	if !current.superseded.IsZero() {
		return nil
	}
	var variants []variant
	for _, dir := range []string{s.Server.Dir, anywhereName} {
		data, err := os.ReadFile(s.Home.Path(folder, server.Digest(s.Server.ID(), here.account, dir)+".jsonl"))
		if err != nil {
			continue
		}
		for _, v := range decodeFormat1(data, s.Server, current.salt) {
			v.account = here.account
			if dir == anywhereName {
				v.kind = emptyFolder
				v.namesFolder = namesOf(ScratchPrefix).in(&v.Catalogue)
			} else {
				v.folder = here.folder
				v.project = here.project
			}
			if v.Refusal == nil || !current.refusalDropped {
				variants = append(variants, v)
			}
		}
	}
	return variants
}

// isRelearned reports whether a session like this one has stored a variant since format 1, perhaps
// with an earlier program. The old ones are then older still.
func isRelearned(variants []variant, here origin) bool {
	hasFormat1 := slices.ContainsFunc(variants, func(v variant) bool { return v.format1 })
	return hasFormat1 && slices.ContainsFunc(variants, func(v variant) bool {
		return !v.format1 && v.era == here.era && v.gapTo(here, AnyRoots).lines&^acrossPrograms == 0
	})
}

// decodeFormat1 returns the sound variants in a file, with their environments hashed with salt.
func decodeFormat1(data []byte, s server.Spec, salt string) []variant {
	b := body(bytes.Split(jsonrpc.MendUTF8(data), []byte("\n")))
	index := jsonrpc.Value(b[0])
	version, _ := index.Get("format").Int()
	if version != 1 || !jsonrpc.Valid(index) {
		return nil
	}
	var variants []variant
	for entry := range index.Get("variants").Items() {
		v := decodeVariant(entry, b)
		v.format1 = true
		v.env = rehash(entry.Get("settings").Text()+entry.Get("volatile").Text(), index.Get("salt").Text(), s, salt)
		if isSound(&v.Catalogue) {
			variants = append(variants, v)
		}
	}
	return variants
}

// isSound stands in for the checksum that format 1 lacks. It reports whether each answer has the right shape.
func isSound(c *Catalogue) bool {
	isBroken := func(answer jsonrpc.Value) bool {
		return answer != nil && (!answer.IsObject() || !jsonrpc.Valid(answer))
	}
	if partsWhere(c, isBroken) != 0 || isBroken(c.Refusal) {
		return false
	}
	for list, answer := range c.Lists {
		if answer.Known() && !answer.IsError && !answer.Body.Get(mcp.List(list).Field()).IsArray() {
			return false
		}
	}
	return c.Refusal != nil || c.Handshake != nil
}

// rehash turns the old pairs of hashes into a fingerprint that differs from the session's in the same variables.
func rehash(pairs, oldSalt string, s server.Spec, salt string) fingerprint {
	if s.URL != "" {
		return ""
	}
	stored := map[string]string{} // the hash of each value, by the hash of its name
	for ; len(pairs) >= 2*hashLength; pairs = pairs[2*hashLength:] {
		stored[pairs[:hashLength]] = pairs[hashLength : 2*hashLength]
	}
	settings := settingsOf(s)
	var variables []variable
	for name, value := range server.Variables(s.Env) {
		oldName := server.Digest(oldSalt, name)[:hashLength]
		oldValue, wasSet := stored[oldName]
		delete(stored, oldName)
		setting, counts := settings[name]
		switch {
		case !wasSet || !counts:
		case oldValue == server.Digest(oldSalt, name, value)[:hashLength]:
			variables = append(variables, newVariable(salt, name, setting))
		default:
			now := newVariable(salt, name, setting)
			variables = append(variables, variable(now.name()+oldValue+string(now.role())))
		}
	}
	// Nothing tells what a variable was that is no longer set, so it may have been a credential.
	for name, value := range stored {
		variables = append(variables, variable(name+value+string(credentialRole)))
	}
	return joinVariables(variables)
}
