package cli

type loadtestCommands struct{}
