// Command callfold runs the server, local stores, and the tools that talk to them.
package main

import (
	"os"

	"github.com/callfold/callfold/internal/cli"
)

func main() { os.Exit(cli.Main()) }
