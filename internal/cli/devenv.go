package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// devEnvFile is where commands find the variables that the environment does not set.
const devEnvFile = ".callfold/env"

// A variable is one line of an env file.
type variable struct{ name, value string }

// writeEnv replaces the file in one step, since scripts wait for it to appear.
func writeEnv(path string, variables []variable) error {
	var text strings.Builder
	for _, v := range variables {
		fmt.Fprintf(&text, "export %s='%s'\n", v.name, strings.ReplaceAll(v.value, "'", `'\''`))
	}
	if err := os.WriteFile(path+".new", []byte(text.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// readEnv reads what writeEnv wrote. A file that is missing, or is another user's, holds nothing.
func readEnv(path string) (map[string]string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	variables := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, ok := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "='")
		if ok && strings.HasPrefix(name, "CALLFOLD_") {
			variables[name] = strings.ReplaceAll(strings.TrimSuffix(value, "'"), `'\''`, "'")
		}
	}
	return variables, err
}

// loadDevEnv sets the variables that the environment lacks, and returns their names.
func loadDevEnv() (loaded []string, err error) {
	variables, err := readEnv(devEnvFile)
	// A key set by hand says who to act as, so the file's other key must not stand in for it.
	keyed := os.Getenv("CALLFOLD_API_KEY") != "" || os.Getenv("CALLFOLD_PLATFORM_KEY") != ""
	for name, value := range variables {
		if os.Getenv(name) == "" && (!keyed || !strings.HasSuffix(name, "_KEY")) {
			loaded, err = append(loaded, name), errors.Join(err, os.Setenv(name, value))
		}
	}
	return loaded, err
}
