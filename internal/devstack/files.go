package devstack

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"text/template"
	"time"
)

// ErrInUse means that running stores already own a folder.
var ErrInUse = errors.New("already in use")

const (
	// pollInterval spaces the checks of a lock or of a starting store.
	pollInterval = 15 * time.Millisecond
	// claimGrace covers a lock that was just released but is still held by a
	// child between its fork and its exec.
	claimGrace = 500 * time.Millisecond
	// tailLines is how much of a log goes into an error.
	tailLines = 15
)

//go:embed config
var configFiles embed.FS

var templates = template.Must(template.ParseFS(configFiles, "config/*"))

// render fills in one of the embedded files under config.
func render[T any](name string, data T) ([]byte, error) {
	var out bytes.Buffer
	if err := templates.ExecuteTemplate(&out, name, data); err != nil {
		return nil, fmt.Errorf("render %s: %w", name, err)
	}
	return out.Bytes(), nil
}

// renderTo writes a rendered file to path.
func renderTo[T any](path, name string, data T) error {
	content, err := render(name, data)
	if err != nil {
		return err
	}
	return writeFile(path, content)
}

// writeFile replaces path, whole or not at all, with a file only its owner reads.
func writeFile(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// makeDir creates a private folder if it is missing, and returns its absolute path.
func makeDir(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("no folder was given for the stores' data")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("create the data folder: %w", err)
	}
	return dir, nil
}

// lockFile takes an exclusive lock on path, calling waiting once if it has to
// wait. The lock lasts until every process has closed the returned file.
func lockFile(ctx context.Context, path string, waiting func()) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			if waiting != nil {
				waiting()
				waiting = nil
			}
			select {
			case <-time.After(pollInterval):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), f.Close())
	}
}

// claimDir makes the caller the only user of dir until the returned file is closed.
func claimDir(dir string) (*os.File, error) {
	ctx, cancel := context.WithTimeout(context.Background(), claimGrace)
	defer cancel()
	f, err := lockFile(ctx, filepath.Join(dir, "owner.lock"), nil)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s is %w by another callfold: stop that one, or choose another folder", dir, ErrInUse)
	}
	return f, err
}

// terminalCodes matches the colours and cursor moves of a program on a terminal.
var terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// tail returns the last lines of a program's output, indented to follow an error.
func tail(output []byte) string {
	text := terminalCodes.ReplaceAllString(string(output), "")
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) == 0 {
		return ""
	}
	return "\n    " + strings.Join(lines[max(0, len(lines)-tailLines):], "\n    ")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
