package cli

type callsExportCommands struct{}
