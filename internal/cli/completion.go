package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// completionLines have a shell run callfold, from the PATH, for its completions. kongplete answers.
var completionLines = map[string]string{
	"bash": "complete -o default -C callfold callfold",
	"zsh":  "autoload -U +X compinit bashcompinit && { (( $+functions[compdef] )) || compinit; } && bashcompinit && complete -o default -C callfold callfold",
	"fish": "complete -c callfold -a '(COMP_LINE=(commandline -cp) callfold)'",
}

type completionCommand struct {
	Shell string `arg:"" optional:"" help:"bash, zsh or fish; the default is SHELL."`
}

func (c *completionCommand) Run(term *Terminal) error {
	line, known := completionLines[filepath.Base(cmp.Or(c.Shell, os.Getenv("SHELL")))]
	if !known {
		return errors.New("name the shell: bash, zsh or fish")
	}
	_, err := fmt.Fprintln(term.Out, line)
	return err
}
