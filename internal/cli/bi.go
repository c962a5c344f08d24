package cli

type biCommands struct{}
