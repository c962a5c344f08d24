package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

// A configFile gives flags their values from a YAML file whose keys are the flags' names.
// A flag beats a variable, and a variable beats the file.
type configFile struct {
	values map[string]yaml.Node
	// fromDev names the variables that only dev's env file set. This file beats them, or a server
	// started in a folder where dev runs would take dev's stores in place of its own.
	fromDev []string
}

func readConfig(r io.Reader, fromDev []string) (kong.Resolver, error) {
	file := configFile{map[string]yaml.Node{}, fromDev}
	var written map[string]yaml.Node
	err := yaml.NewDecoder(r).Decode(&written)
	if errors.Is(err, io.EOF) {
		return file, nil
	}
	// A type error quotes the start of the value, which may be a password.
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok && !strings.Contains(wrong.Error(), "already defined") {
		return nil, errors.New("the configuration must be lines of `name: value`")
	}
	if err != nil && strings.Contains(err.Error(), "unknown anchor") { // as does this one
		return nil, errors.New("a value of the configuration begins with *; put it in quotes")
	}
	for name, value := range written {
		name = strings.ReplaceAll(name, "_", "-")
		if _, twice := file.values[name]; twice {
			return nil, fmt.Errorf("the configuration sets %q twice", name)
		}
		file.values[name] = value
	}
	return file, err
}

// serveFlags lists the settings of a server.
func serveFlags(app *kong.Application) []*kong.Flag {
	serve := app.Children[slices.IndexFunc(app.Children, func(n *kong.Node) bool { return n.Name == "serve" })]
	return slices.DeleteFunc(slices.Clone(serve.Flags), func(f *kong.Flag) bool { return f.Name == "config" })
}

// Validate refuses keys that name no setting, since a misspelled one would leave its default in force.
func (file configFile) Validate(app *kong.Application) error {
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(file.values)) {
		if !slices.ContainsFunc(serveFlags(app), func(f *kong.Flag) bool { return f.Name == name }) {
			faults = append(faults, fmt.Errorf("line %d of the configuration: there is no setting %q", file.values[name].Line, name))
		}
	}
	return errors.Join(faults...)
}

// Resolve returns the file's value for a flag as the text that the command line would hold, or nil.
func (file configFile) Resolve(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	node, given := file.values[flag.Name]
	setByHand := func(name string) bool { return os.Getenv(name) != "" && !slices.Contains(file.fromDev, name) }
	if !given || node.Tag == "!!null" || slices.ContainsFunc(flag.Envs, setByHand) {
		return nil, nil
	}
	if node.Kind == yaml.ScalarNode {
		return node.Value, nil
	}
	var list []string
	if !flag.IsSlice() || node.Decode(&list) != nil {
		return nil, fmt.Errorf("line %d of the configuration: this setting takes a plain value", node.Line)
	}
	return kong.JoinEscaped(list, ','), nil
}
