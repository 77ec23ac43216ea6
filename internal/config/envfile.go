package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joho/godotenv"
)

// The library fills in $NAME and drops a backslash before most letters. Clients do neither, and a password
// or a Windows path must reach its server as it is written. So these characters pass the library disguised as
// private-use ones, and an escaped quote gets one behind it, since the library would trim it off a value's end.
const (
	disguisedDollar    = "\uf8f0"
	disguisedBackslash = "\uf8f1"
	behindQuote        = "\uf8f2"
)

// readEnvFile returns the variables of a dotenv file, as KEY=value.
func readEnvFile(path string) ([]string, error) {
	content, err := readText(path)
	if err != nil {
		return nil, err
	}
	disguise := strings.NewReplacer("$", disguisedDollar, `\n`, `\n`, `\r`, `\r`, `\"`, `\"`+behindQuote, `\`, disguisedBackslash)
	variables, err := godotenv.Unmarshal(disguise.Replace(content) + "\n")
	if err != nil { // its words quote the file, which holds secrets
		return nil, fmt.Errorf("%s: each line must be NAME=value or a comment, and each quote must be closed", path)
	}
	reveal := strings.NewReplacer(disguisedDollar, "$", disguisedBackslash, `\`, behindQuote, "")
	var env []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+reveal.Replace(variables[name]))
	}
	return env, nil
}
