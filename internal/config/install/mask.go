package install

import (
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/preheat-mcp/preheat/internal/secret"
)

// masked writes a command line for a person to read. It takes the place of a diff by lines,
// since a neighbouring line, or the rest of a file that is one line, may hold a secret that nothing marks.
//
// Hiding too much costs nothing here, so it goes further than [secret.Set] can: to values
// of any length, and to what only looks like a token.
func masked(argv []string, secrets *secret.Set) string {
	written := secret.Of(secret.Sources{Command: argv}) // before variables are filled in
	words := make([]string, len(argv))
	for i, word := range argv {
		shown := maskNamed(written.Redact(secrets.Redact(word)))
		switch {
		case i > 0 && isSecretFlag(argv[i-1]) && isLiteral(word):
			shown = secret.Mark
		case !filepath.IsAbs(word):
			shown = token().ReplaceAllStringFunc(shown, maskToken)
		}
		if shown == "" || strings.ContainsAny(shown, `"'`) || strings.ContainsFunc(shown, unicode.IsSpace) {
			shown = shellQuote(shown)
		}
		words[i] = shown
	}
	return strings.Join(words, " ")
}

var (
	// named matches `--name value`, `name=value` and `"name": "value"` within one argument.
	named = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:(-[\w-]+) +|([\w-]+)\\?["']? *[=:] *)\\?["']?(?:Bearer |Basic )?`)
	})
	token = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\w-]{16,}`) })
)

func isSecretFlag(word string) bool {
	return strings.HasPrefix(word, "-") && !strings.ContainsAny(word, "= ") && secret.IsName(word)
}

// isLiteral tells a value from the next flag, and from a variable that stands for one.
func isLiteral(value string) bool {
	reference := strings.HasPrefix(value, "${") && !strings.Contains(value, ":-") || strings.HasPrefix(value, "{env:")
	return value != "" && !strings.HasPrefix(value, "--") && !reference
}

// maskNamed hides each value in word whose name suggests a secret.
func maskNamed(word string) string {
	var shown strings.Builder
	for {
		match := named().FindStringSubmatch(word)
		if match == nil {
			return shown.String() + word
		}
		before, rest, _ := strings.Cut(word, match[0])
		shown.WriteString(before + match[0])
		word = rest
		if value := rest[:strings.IndexAny(rest+" ", "\\\"'&; ")]; secret.IsName(match[1]+match[2]) && isLiteral(value) {
			shown.WriteString(secret.Mark)
			word = rest[len(value):]
		}
	}
}

// maskToken hides a run of letters, digits and dashes that starts as well-known tokens do, or is no row of words.
func maskToken(run string) string {
	switch prefix, _, _ := strings.Cut(strings.ReplaceAll(run, "_", "-"), "-"); prefix {
	case "sk", "ghp", "gho", "glpat", "xoxb", "xoxp":
		return secret.Mark
	}
	for part := range strings.FieldsFuncSeq(run, func(r rune) bool { return r == '-' || r == '_' }) {
		if len(part) >= 32 || len(part) >= 12 && strings.ContainsAny(part, "0123456789") {
			return secret.Mark
		}
	}
	return run
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
