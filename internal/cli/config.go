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
type configFile map[string]yaml.Node

func readConfig(r io.Reader) (kong.Resolver, error) {
	var file configFile
	err := yaml.NewDecoder(r).Decode(&file)
	if errors.Is(err, io.EOF) {
		return file, nil
	}
	// A type error quotes the start of the value, which may be a password.
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok && !strings.Contains(wrong.Error(), "already defined") {
		return nil, errors.New("the configuration must be lines of `name: value`")
	}
	named := configFile{}
	for name, value := range file {
		named[strings.ReplaceAll(name, "_", "-")] = value
	}
	return named, err
}

// serveFlags lists the settings of a server.
func serveFlags(app *kong.Application) []*kong.Flag {
	serve := app.Children[slices.IndexFunc(app.Children, func(n *kong.Node) bool { return n.Name == "serve" })]
	return slices.DeleteFunc(slices.Clone(serve.Flags), func(f *kong.Flag) bool { return f.Name == "config" })
}

// Validate refuses keys that name no setting, since a misspelled one would leave its default in force.
func (file configFile) Validate(app *kong.Application) error {
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(file)) {
		if !slices.ContainsFunc(serveFlags(app), func(f *kong.Flag) bool { return f.Name == name }) {
			faults = append(faults, fmt.Errorf("line %d of the configuration: there is no setting %q", file[name].Line, name))
		}
	}
	return errors.Join(faults...)
}

// Resolve returns the file's value for a flag as the text that the command line would hold, or nil.
func (file configFile) Resolve(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	node, given := file[flag.Name]
	if !given || node.Tag == "!!null" || slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" }) {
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
