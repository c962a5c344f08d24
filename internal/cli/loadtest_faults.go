package cli

type loadtestFaultsCommands struct{}
