package secret

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// minLength is the length from which a value is unlikely to occur in a text by chance.
const minLength = 8

// IsCredential reports whether a variable decides whom a server acts as, or which data it reaches.
// That is more than the secrets: a connection string with no password is one, and so is the path of a key.
func IsCredential(name, value string) bool {
	switch name {
	case "AWS_PROFILE", "KUBECONFIG", "PGUSER", "PGHOST", "PGPORT", "PGDATABASE", "PGSERVICE":
		return true
	}
	m := meaningOf(name)
	switch {
	case m == locates, isConnectionString(name, value), choosesDatabase(name):
		return true
	case m == login:
		return m.isSecret(value)
	case m.holdsSecret():
		isAmount := isNumber(value) && hasSuffix(strings.ToLower(name), "tokens", "keys")
		return !isAmount && !m.isFieldName(value)
	}
	return strings.ContainsAny(value, "=:") && len(findUnknown(value)) > 0
}

func isConnectionString(name, value string) bool {
	scheme, _, isURL := strings.Cut(value, "://")
	if isURL && !hasSuffix(scheme, "http", "https", "file") {
		return true
	}
	if strings.Contains(value, "=") && namesDatabase(strings.ToLower(value)) {
		return true
	}
	name = strings.ToUpper(name)
	return hasSuffix(name, "DSN", "CONNECTION_STRING", "CONNECTIONSTRING", "DATABASE_URL", "DATABASE_URI", "DB_URL", "DB_URI")
}

// namesDatabase reports whether a value in lower case has the keywords of a connection string, as "host=a dbname=b" does.
func namesDatabase(value string) bool {
	return slices.ContainsFunc([]string{"dbname=", "database=", "data source=", "initial catalog="}, func(keyword string) bool {
		return strings.Contains(value, keyword)
	})
}

// choosesDatabase reports whether a variable is one piece of a connection string, as MYSQL_HOST is.
func choosesDatabase(name string) bool {
	end := strings.LastIndexByte(name, '_')
	if end < 0 {
		return false
	}
	switch name[end+1:] {
	case "DB", "DATABASE", "DBNAME":
		return true
	case "HOST", "SERVER", "PORT", "URL", "URI", "USER", "USERNAME", "NAME", "SCHEMA", "ACCOUNT":
		return hasSuffix(name[:end], "DB", "DATABASE", "SQL", "PG", "POSTGRES", "ORACLE", "MONGO", "REDIS", "NEO4J",
			"CLICKHOUSE", "SNOWFLAKE", "ELASTICSEARCH", "SUPABASE")
	}
	return false
}

// isSecret reports whether a value is a secret, given what its name means.
func (m meaning) isSecret(value string) bool {
	switch {
	case m == login:
		return isOpaque(value)
	case !m.holdsSecret(), value == "", isCommonWord(value), isPlaceholder(value), isPath(value):
		return false
	case m == password:
		return true
	}
	return isDistinctive(value) && !m.isFieldName(value)
}

// isOpaque reports whether a session's id is a server's token, and not the name, number or UUID that a terminal or a client gives its own.
func isOpaque(value string) bool {
	const (
		minOpaque    = 20
		dashesInUUID = 4
	)
	return len(value) >= minOpaque && strings.ContainsAny(value, digits) && strings.ContainsFunc(value, unicode.IsLetter) &&
		strings.Count(value, "-") != dashesInUUID && !isPath(value) && !isPlaceholder(value)
}

// isDistinctive reports whether any text that holds value must have got it from the same source.
func isDistinctive(value string) bool {
	return utf8.RuneCountInString(value) >= minLength && !isNumber(value)
}

// isCommonWord reports whether value is a word that blanking would give away, since any reader could guess it.
func isCommonWord(value string) bool {
	switch strings.ToLower(value) {
	case "password", "postgres", "disabled", "required", "optional", "true", "false", "yes", "no", "none", "null", "nil", "undefined":
		return true
	}
	return false
}

// isPlaceholder reports whether value only stands for a secret.
func isPlaceholder(value string) bool {
	isReference := strings.HasPrefix(value, "${") && strings.HasSuffix(value, "}") && !strings.Contains(value, ":-")
	return isReference || strings.HasPrefix(value, Mark)
}

// isNumber reports whether value could be an amount. A longer run of digits is more likely a key.
func isNumber(value string) bool {
	const maxDigits = 13 // Enough for a time in milliseconds.
	isPadded := len(value) > 1 && value[0] == '0'
	return value != "" && len(value) <= maxDigits && !isPadded && strings.Trim(value, digits) == ""
}

// isPath reports whether value is the path of a file or folder.
func isPath(value string) bool {
	hasDrive := len(value) > 3 && value[1] == ':' && (value[2] == '\\' || value[2] == '/')
	if hasDrive || strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../") {
		return true
	}
	if hasSuffix(value, ".json", ".pem", ".p12", ".key", ".yaml", ".yml") && !strings.ContainsAny(value, ":=?") {
		return true
	}
	// One key in 64 that is written in Base64 begins with a slash too.
	first, _, nested := strings.Cut(strings.TrimPrefix(value, "/"), "/")
	return strings.HasPrefix(value, "/") && nested && isWord(first) && !strings.ContainsAny(value, "+=")
}

// isFieldName reports whether the value of a key names a field, as in SORT_KEY=created_at.
func (m meaning) isFieldName(value string) bool {
	parts := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("_.-:,/ ", r) })
	switch m {
	case dataKey:
		for _, part := range parts {
			if !isWords(strings.TrimRight(part, digits)) && !isNumber(part) {
				return false
			}
		}
		return true
	case anyKey:
		for _, part := range parts {
			if !isWord(part) || IsName(part) || part == "live" || part == "test" {
				return false
			}
		}
		return strings.ContainsAny(value, "_.")
	default:
		return false
	}
}

// isWords reports whether value is a word, or a few of them in camel case.
func isWords(value string) bool {
	const maxWords = 4
	count := 0
	length := 0
	for place := range words(value) {
		word := place.of(value)
		if !isWord(strings.ToLower(word)) {
			return false
		}
		count++
		length += len(word)
	}
	return length == len(value) && count <= maxWords
}

// isWord reports whether value could be one word of ordinary text.
func isWord(value string) bool {
	const maxLetters = 14
	if value == "" || len(value) > maxLetters {
		return false
	}
	isOther := func(r rune) bool { return !unicode.IsLower(r) }
	return (isUpper(value[0]) || isLower(value[0])) && !strings.ContainsFunc(value[1:], isOther)
}
