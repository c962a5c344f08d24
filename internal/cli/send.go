package cli

type sendCommands struct{}
