package launcher

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// readNpmrc returns the settings in one of npm's files. A file that does not exist has none.
func readNpmrc(path string, env variables) (map[string]string, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	values, err := parseNpmrc(string(data), env)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}

// parseNpmrc reads npm's dialect of INI. It joins the values of a list as npm does in the environment.
func parseNpmrc(content string, env variables) (map[string]string, error) {
	values := map[string]string{}
	for _, line := range strings.FieldsFunc(content, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
		if line == "" || line[0] == ';' || line[0] == '#' {
			continue
		}
		if line[0] == '[' {
			return nil, errors.New("it has sections")
		}
		key, value, hasValue := strings.Cut(line, "=")
		if !hasValue {
			value = "true"
		}
		key, isList := strings.CutSuffix(expand(unquote(key), env), "[]")
		value = expand(unquote(value), env)
		if earlier, repeated := values[key]; isList && repeated {
			value = earlier + "\n\n" + value
		}
		values[key] = value
	}
	return values, nil
}

// unquote strips the quotes from a key or a value, or else the comment that follows it.
func unquote(word string) string {
	word = strings.TrimSpace(word)
	if len(word) > 1 && word[0] == '\'' && word[len(word)-1] == '\'' {
		return word[1 : len(word)-1]
	}
	if len(word) > 1 && word[0] == '"' && word[len(word)-1] == '"' {
		_ = json.Unmarshal([]byte(word), &word) // npm, too, keeps what it cannot decode
		return word
	}
	var bare strings.Builder
	for i := 0; i < len(word) && word[i] != ';' && word[i] != '#'; i++ {
		if word[i] == '\\' && i+1 < len(word) && strings.IndexByte(`\;#`, word[i+1]) >= 0 {
			i++
		}
		bare.WriteByte(word[i])
	}
	return strings.TrimSpace(bare.String())
}

// expand replaces each ${NAME} that is set. ${NAME?} is empty if it is not, and a backslash escapes the dollar.
func expand(value string, env variables) string {
	var expanded strings.Builder
	for {
		before, after, opened := strings.Cut(value, "${")
		reference, rest, closed := strings.Cut(after, "}")
		if !opened || !closed {
			return expanded.String() + value
		}
		text := strings.TrimRight(before, `\`)
		backslashes := len(before) - len(text)
		name, optional := strings.CutSuffix(reference, "?")
		replacement, set := env.lookup(name)
		if backslashes%2 == 1 || !set && !optional {
			replacement = "${" + reference + "}"
		}
		expanded.WriteString(text + strings.Repeat(`\`, backslashes/2) + replacement)
		value = rest
	}
}
