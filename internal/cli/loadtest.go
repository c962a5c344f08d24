package cli

type loadtestCommands struct {
	Loadtest loadtestCommand `cmd:"" help:"Measure callfold against writing straight to PostgreSQL."`
}

type loadtestCommand struct {
	loadtestQueriesCommands
	loadtestFaultsCommands
}
