package httpfront

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/gofrs/flock"

	"github.com/preheat-mcp/preheat/internal/state"
)

// TokenVariable names the bearer token in the environment.
const TokenVariable = "PREHEAT_TOKEN"

const (
	tokenFolder, tokenName = "http", "token.json"
	tokenVersion           = 1
)

type tokenFile struct {
	Version int    `json:"version"`
	Token   string `json:"token"`
}

// TokenPath returns the file that [StoredToken] reads.
func TokenPath(h state.Dir) string { return h.Path(tokenFolder, tokenName) }

// StoredToken returns the token that is kept in h, making it on first use.
func StoredToken(h state.Dir) (string, error) {
	token, err := readToken(TokenPath(h))
	if !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	if _, err := h.Make(tokenFolder); err != nil {
		return "", err
	}
	lock := flock.New(TokenPath(h) + ".lock") // replicas that start together must agree
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if token, err = readToken(TokenPath(h)); !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token = rand.Text()
	data, _ := json.Marshal(tokenFile{tokenVersion, token})
	return token, h.Write(tokenFolder, tokenName, append(data, '\n'))
}

func readToken(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		return "", fmt.Errorf("other users can read %s; delete it to get a new token, or chmod it to 600", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	var file tokenFile
	err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &file)
	switch token := strings.TrimSpace(file.Token); {
	case file.Version > tokenVersion:
		return "", fmt.Errorf("%s was written by a newer preheat", path)
	case err != nil || token == "":
		return "", fmt.Errorf("%s is damaged; delete it to get a new token", path)
	default:
		return token, nil
	}
}
