package httpfront

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

// TokenVariable names the bearer token in the environment.
const TokenVariable = "PREHEAT_TOKEN"

const (
	tokenFolder   = "http"
	tokenName     = "token.json"
	tokenVersion  = 1
	tokenLockWait = 10 * time.Second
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
	// Replicas that start together must agree on one token.
	ctx, cancel := context.WithTimeout(context.Background(), tokenLockWait)
	defer cancel()
	unlock, err := state.Lock(ctx, TokenPath(h)+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	token, err = readToken(TokenPath(h))
	if !errors.Is(err, fs.ErrNotExist) {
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
	token := strings.TrimSpace(file.Token)
	switch {
	case file.Version > tokenVersion:
		return "", fmt.Errorf("%s was written by a newer preheat", path)
	case err != nil || token == "":
		return "", fmt.Errorf("%s is damaged; delete it to get a new token", path)
	default:
		return token, nil
	}
}
