package cli

type inspectCommands struct{}
