package cli

type loadtestQueriesCommands struct{}
