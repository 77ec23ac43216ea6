package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// changeWait is how long [Dir.Change] waits for a process that holds the lock, and may be suspended.
const changeWait = 500 * time.Millisecond

// Change makes a folder of d, and calls change with its path while no other process changes that folder.
// If the lock cannot be had in time the change goes ahead, so it must leave whole files even then.
func (d Dir) Change(folder string, change func(dir string) error) error {
	dir, err := d.Make(folder)
	if err != nil {
		return err
	}
	unlock := LockIfPossible(filepath.Join(dir, ".lock"), changeWait)
	defer unlock()
	return change(dir)
}

// Append adds data to a private file in one write, so that the lines of two processes do not mix.
func Append(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// Size returns the size of a file, or 0 if there is none.
func Size(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// WriteJSON is [Dir.Write] for a value that is stored as JSON.
func WriteJSON[T any](d Dir, folder, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return d.Write(folder, name, data)
}

// ReadJSON returns the value in a file, or the zero value if the file is absent or damaged.
func ReadJSON[T any](path string) T {
	var stored, none T
	data, err := os.ReadFile(path)
	if err != nil {
		return none
	}
	err = json.Unmarshal(data, &stored)
	if err != nil {
		return none
	}
	return stored
}

// DecodeLines returns the values in lines of JSON, and leaves out those that are damaged.
// Each value must begin with its "version" member.
func DecodeLines[T any](data []byte) []T {
	var values []T
	for line := range bytes.Lines(data) {
		value, found := decodeLine[T](line)
		if found {
			values = append(values, value)
		}
	}
	return values
}

// decodeLine returns the value that ends a line. A full disk can cut a line short, and the next is then written onto its end.
func decodeLine[T any](line []byte) (T, bool) {
	for {
		var value T
		err := json.Unmarshal(line, &value)
		if err == nil {
			return value, true
		}
		next := bytes.Index(line[1:], []byte(`{"version":`))
		if next < 0 {
			return value, false
		}
		line = line[1+next:]
	}
}
