package secret

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestIsName(t *testing.T) {
	const secrets = `APIKEY apiKey x-api-key Authorization Proxy-Authorization PGPASSWORD GITHUB_TOKEN --token -key
		access_token clientSecret AWS_SECRET_ACCESS_KEY MYSQL_PWD DB_PASS GITHUB_PAT Cookie NPM_AUTHTOKEN API_KEY2
		APIKeys JWTValue SLACK_SECRET_URL --auth KEY_FOR_STRIPE X-Amz-Signature`
	const others = `GIT_AUTHOR_NAME KEYBOARD_LAYOUT SSH_AUTH_SOCK XAUTHORITY PWD OLDPWD PATH AUTH_MODE TOKEN_URL
		--token-file PASSWORD_STORE_DIR TOKENIZERS_PARALLELISM --keyword GNOME_KEYRING_CONTROL OAUTH_CLIENT_ID
		BYPASS_LIST VALKEY_DB author`
	for name := range strings.FieldsSeq(secrets) {
		if !IsName(name) {
			t.Errorf("%s is not taken for a secret's name", name)
		}
	}
	for name := range strings.FieldsSeq(others) {
		if IsName(name) {
			t.Errorf("%s is taken for a secret's name", name)
		}
	}
}

func TestFindsSecretsWhereverTheyAreGiven(t *testing.T) {
	const value = "s3cr3t-Value"
	env := func(v string) Sources { return Sources{Env: []string{"HOME=/home/u", v}} }
	args := func(a ...string) Sources { return Sources{Command: append([]string{"server"}, a...)} }
	for name, s := range map[string]Sources{
		"variable":             env("API_KEY=" + value),
		"variable with Bearer": env("AUTH_HEADER=Bearer " + value),
		"URL in a variable":    env("DATABASE_URL=postgres://app:" + value + "@db:5432/app"),
		"escaped password":     env("DATABASE_URL=postgres://app:s3cr3t%2DValue@db/app"),
		"JSON in a variable":   env(`HEADERS={"Authorization": "Bearer ` + value + `", "Version": "2022-06-28"}`),
		"connection string":    env("DB=Server=db;Pwd=" + value + ";Database=app"),
		"flag":                 args("--token", value),
		"flag with =":          args("--api-key=" + value),
		"docker variable":      args("-e", "DB_PASSWORD="+value),
		"docker flag with =":   args("--env=DB_PASSWORD=" + value),
		"header argument":      args("--header", "Authorization: Bearer "+value),
		"JSON argument":        args("--config", `{"db":{"apiKey":"`+value+`"}}`),
		"JSON within JSON":     args("--config", `"{\"apiKey\":\"`+value+`\"}"`),
		"script":               args("-c", "exec server --token '"+value+"' --quiet"),
		"query in an argument": args("https://example.com/mcp?a=1&api_key=" + value + "&b=2"),
		"query":                {Texts: []string{"https://example.com/mcp?token=" + value}},
		"URL credentials":      {Texts: []string{"https://me:" + value + "@example.com/mcp"}},
		"header":               {Headers: []string{"Authorization=Bearer " + value}},
		"alarm":                {Texts: []string{"notify --token " + value}},
	} {
		t.Run(name, func(t *testing.T) {
			set := Of(s)
			if got := set.Redact("bad <" + value + "> given"); got != "bad <"+Mark+"> given" {
				t.Errorf("Redact = %q", got)
			}
			if !set.Holds([]byte(`{"description":"uses ` + value + `"}`)) {
				t.Error("Holds = false")
			}
		})
	}
}

func TestLeavesTheRestAlone(t *testing.T) {
	set := Of(Sources{
		Env: []string{
			"SSH_AUTH_SOCK=/run/user/1/ssh", "GIT_AUTHOR_NAME=Some Person", "PIN_TOKEN=1234567", "PWD=/home/u/project",
			"PATH=/opt/key:/usr/local/bin", "DATABASE_URL=postgres://postgres:postgres@db/app", "AUTH=disabled",
		},
		Command: []string{"server", "--no-auth", "--read-only", "--header", "Authorization:${AUTH_HEADER}"},
	})
	const text = "/run/user/1/ssh Some Person 1234567 /home/u/project /usr/local/bin postgres disabled --read-only " +
		"${AUTH_HEADER} ssh://git@example.com/a https://example.com:8443?to=me@example.com"
	if got := set.Redact(text); got != text || set.Holds([]byte(text)) {
		t.Errorf("Redact = %q, Holds = %v", got, set.Holds([]byte(text)))
	}
}

func TestPlainSettingsAreNoSecrets(t *testing.T) {
	for _, variable := range []string{
		"SORT_KEY=created_at", "PARTITION_KEY=customerId", "PRIMARY_KEY=identifier", "JIRA_PROJECT_KEY=PLATFORM",
		"CACHE_KEY=reports-v2", "MERGE_KEY=email_address", "MAX_TOKENS=10000000", "TOKEN_ENCODING=cl100k_base",
		"KEY_PREFIX=shop:cache:", "JWT_ISSUER=accounts.example.com", "SERVICE_CREDENTIALS=/etc/shop/account.json",
		"DB_PASSWORD=/run/secrets/db", "SSH_KEY=~/.ssh/id_ed25519", `API_KEY=C:\keys\shop`, "CREDENTIALS=account.json",
		"TIME_KEY=timestamp", "KEY_ORDER=alphabetical", "TOKEN_UNIT=characters", "AUTH_DRIVER=keycloak",
	} {
		_, value, _ := strings.Cut(variable, "=")
		set := Of(Sources{Env: []string{variable}})
		if got := set.Redact(variable); got != variable || set.Holds([]byte(value)) {
			t.Errorf("%s: Redact = %q, Holds = %v", variable, got, set.Holds([]byte(value)))
		}
	}
}

func TestSecretsThatResembleSettings(t *testing.T) {
	for _, variable := range []string{
		"PRIMARY_KEY=C2y6yDjf5R0ob0N8A7Cgv30VRDJIWEHLM4QDU5DE2nQ9", "AWS_SECRET_ACCESS_KEY=/K7MDENG/bPxRfiCYEXAMPLEKEYwJalrXUtnFEMI",
		"API_KEY=only_plain_words", "STRIPE_KEY=sk_live_abcdef", "MAPS_KEY=qwertzuiop", "API_KEY=48151623424815162342",
	} {
		_, value, _ := strings.Cut(variable, "=")
		set := Of(Sources{Env: []string{variable}})
		if got := set.Redact(value); got != Mark || !set.Holds([]byte(value)) {
			t.Errorf("%s: Redact = %q, Holds = %v", variable, got, set.Holds([]byte(value)))
		}
	}
}

func TestShortPasswordsAreMaskedAndDoNotStopCaching(t *testing.T) {
	set := Of(Sources{
		Env:     []string{"DB_PASSWORD=hunter2", "DOOR_PASSWORD=48151623", "DSN=app:tiger@tcp(db:3306)/shop"},
		Command: []string{"server", "--password", "opal"},
	})
	const said = "tried hunter2, 48151623, tiger and 'opal' on an opalescent door"
	const want = "tried [redacted], [redacted], [redacted] and '[redacted]' on an opalescent door"
	if got := set.Redact(said); got != want || set.Holds([]byte(said)) {
		t.Errorf("Redact = %q, Holds = %v", got, set.Holds([]byte(said)))
	}
}

func TestIsCredential(t *testing.T) {
	for variable, want := range map[string]bool{
		"API_KEY=1234":                                             true,
		"DB_PASSWORD=x":                                            true,
		"DATABASE_URL=postgres://db/staging":                       true,
		"STORE=mongodb+srv://cluster/prod":                         true,
		"SOURCE=app:pw@tcp(db)/shop":                               true,
		"DB=Server=db;Pwd=pw":                                      true,
		"API=https://example.com/?key=abcdefg1":                    true,
		"SERVICE_CREDENTIALS=/etc/account.json":                    true,
		"TOKEN_FILE=/run/token":                                    true,
		"AWS_PROFILE=prod":                                         true,
		"MYSQL_HOST=prod":                                          true,
		"POSTGRES_DB=shop":                                         true,
		"STORE=host=prod dbname=shop":                              true,
		"BW_SESSION=k3Jd8sLq0Zx7Vb2Nm5Tg1A==":                      true,
		"DESKTOP_SESSION=ubuntu":                                   false,
		"A_SESSION_ID=w0t0p0:6f1c2a9e-1b2c-4d3e-8f40-5a6b7c8d9e0f": false,
		"HTTP_PORT=8080":                                           false,
		"SORT_KEY=created_at":                                      false,
		"MAX_TOKENS=4096":                                          false,
		"AUTH_MODE=basic":                                          false,
		"API=https://example.com/v2":                               false,
		"PATH=/opt/key:/usr/bin":                                   false,
	} {
		name, value, _ := strings.Cut(variable, "=")
		if got := IsCredential(name, value); got != want {
			t.Errorf("IsCredential(%s) = %v", variable, got)
		}
	}
}

func TestEscapedForms(t *testing.T) {
	const value = `pä"ss/w\rd &<x>`
	set := Of(Sources{Env: []string{"PASSWORD=" + value}})
	quoted, _ := json.Marshal(value)
	for _, form := range []string{
		value, strings.Trim(string(quoted), `"`), url.QueryEscape(value), url.PathEscape(value),
		`pä\"ss/w\\rd &<x>`, `pä\"ss\/w\\rd &<x>`, `p\u00e4\"ss/w\\rd &<x>`, `p%C3%A4%22ss%2Fw%5Crd%20%26%3Cx%3E`,
	} {
		if got := set.Redact(form); got != Mark {
			t.Errorf("Redact(%s) = %s", form, got)
		}
	}
}

func TestRedact(t *testing.T) {
	set := Of(Sources{
		Env:   []string{"A_KEY=aaaa-bbbb", "B_KEY=bbbb-cccc", "PRIVATE_KEY=-----BEGIN KEY-----\nMIIEvQIBADANBg\n-----END KEY-----"},
		Texts: []string{"https://me:short@example.com"},
	})
	for text, want := range map[string]string{
		"overlap aaaa-bbbb-cccc.":        "overlap [redacted].",
		"one line: MIIEvQIBADANBg":       "one line: [redacted]",
		"unknown redis://:pw@cache:6379": "unknown redis://[redacted]@cache:6379",
		"Basic bWU6c2hvcnQ=":             "Basic [redacted]",
		"parted aaaa\x1b[1m-bbbb\x1b[0m": "parted [redacted]",
		"pg:\x1b[4m//me:pw@db\x1b[0m":    "pg://[redacted]@db",
		"\x1b[1mwhole aaaa-bbbb\x1b[0m":  "\x1b[1mwhole [redacted]\x1b[0m",
	} {
		if got := set.Redact(text); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestLine(t *testing.T) {
	set := Of(Sources{Env: []string{"A_KEY=aaaa-bbbb", "B_KEY=cccc\tdddd"}})
	if got := set.Line("aaaa\r-bbbb\ncccc\tdddd"); got != "[redacted] [redacted]" {
		t.Errorf("Line = %q", got)
	}
}

func TestAddKeepsTheLatest(t *testing.T) {
	set := Of(Sources{})
	for i := range 10 * maxAdded {
		set.Add(fmt.Sprintf("access-%05d", i))
	}
	if latest := fmt.Sprintf("access-%05d", 10*maxAdded-1); set.Redact(latest) != Mark || len(set.added.spellings) > maxAdded+1 {
		t.Errorf("Redact = %q with %d forms kept", set.Redact(latest), len(set.added.spellings))
	}
	var none *Set
	none.Add("long-enough")
	if none.Holds([]byte("long-enough")) || none.Redact("long-enough") != "long-enough" {
		t.Error("a nil Set is not empty")
	}
}

func TestMask(t *testing.T) {
	for text, want := range map[string]string{
		`"GITHUB_TOKEN": "ghp_0123456789",`:                    `"GITHUB_TOKEN": "[redacted]",`,
		`"PASSWORD": "two \"quoted\" words"}`:                  `"PASSWORD": "[redacted]"}`,
		`env = { API_KEY = 'abcdefgh', MODE = 'read-only' }`:   `env = { API_KEY = '[redacted]', MODE = 'read-only' }`,
		`  Authorization: Bearer abcdefgh`:                     `  Authorization: Bearer [redacted]`,
		`"args": ["--token", "abcdefgh", "--port", "8080"]`:    `"args": ["--token", "[redacted]", "--port", "8080"]`,
		"\"--token\",\n  \"abcdefgh\",":                        "\"--token\",\n  \"[redacted]\",",
		`"args": ["--no-auth", "--read-only"]`:                 `"args": ["--no-auth", "--read-only"]`,
		`"url": "https://u:p@example.com/?key=abcdefgh&tab=1"`: `"url": "https://[redacted]@example.com/?key=[redacted]&tab=1"`,
		`password=pw dsn=app:p=w@tcp(db:3306)/shop`:            `password=[redacted] dsn=[redacted]@tcp(db:3306)/shop`,
		`Server=db;Pwd=pw;Database=app`:                        `Server=db;Pwd=[redacted];Database=app`,
		`Incorrect key sk-proj-0123456789abcdefghij.`:          `Incorrect key [redacted].`,
		`invalid token: unexpected end of input`:               `invalid token: unexpected end of input`,
		`the --password flag is missing`:                       `the --password flag is missing`,
		`"API_KEY": "${API_KEY}"`:                              `"API_KEY": "${API_KEY}"`,
	} {
		if got := Mask(text); got != want {
			t.Errorf("Mask(%s)\n got %s\nwant %s", text, got, want)
		}
	}
}

// Whatever else a server is given, a secret among it stays hidden, and no text makes the scan fail.
func FuzzRedact(f *testing.F) {
	f.Add(`--token "a\`, "a://b:c@")
	f.Add(`{"key":"\"abcdefgh"} password=`, "Bearer ")
	f.Fuzz(func(t *testing.T, arg, around string) {
		const value = "the-0ne-secret"
		set := Of(Sources{Command: []string{arg, around}, Env: []string{arg, "TOKEN=" + value}, Texts: []string{around}})
		if got := set.Redact(around + value + arg); strings.Contains(got, value) {
			t.Errorf("Redact = %q", got)
		}
		Mask(arg + around)
	})
}
