package cli

type eraseCommands struct{}
