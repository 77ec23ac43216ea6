package config

import (
	"slices"
	"strings"
)

// frontMatter returns the YAML at the top of a Markdown file, each line where it was. It keeps only the keys
// that bear on servers: in the others, clients accept prose that YAML does not, as in "argument-hint: [a] [b]".
func frontMatter(markdown string) []byte {
	var matter strings.Builder
	opened := false
	keep := true // the lines of the last key
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(markdown)) {
		trimmed := strings.TrimSpace(line)
		key, value, _ := strings.Cut(trimmed, ":")
		switch {
		case trimmed == "":
		case trimmed == "---" && line[0] == '-':
			if opened {
				return []byte(matter.String())
			}
			opened = true
		case !opened:
			return nil
		case strings.ContainsAny(line[:1], " \t#-[]{}"): // this line goes on with the last key
			if !keep {
				line = "\n"
			}
		default:
			keep = bearsOnServers(strings.Trim(key, `"' `))
			if !keep {
				line = "other:\n"
			} else if strings.TrimSpace(value) == "*" { // YAML would take it for an alias
				line = key + ": '*'\n"
			}
		}
		matter.WriteString(line)
	}
	return nil
}

func bearsOnServers(key string) bool {
	key = strings.ToLower(key)
	return strings.Contains(key, "mcp") && !strings.Contains(key, " ") ||
		slices.Contains([]string{"tools", "allowed-tools", "disallowedtools", "permission"}, key)
}
