package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by scripts/release. Otherwise the module's version stands in.
var version string

type versionCommand struct{}

func (versionCommand) Run(term *Terminal) error {
	module := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		module = cmp.Or(info.Main.Version, module)
	}
	_, err := fmt.Fprintf(term.Out, "callfold %s, %s, %s/%s\n", cmp.Or(version, module), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
