package cli

type webhooksCommands struct{}
