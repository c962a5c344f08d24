package cli

type inspectCommands struct {
	Doctor   doctorCommand   `cmd:"" help:"Check the stores, and say what to run for each finding."`
	Estimate estimateCommand `cmd:"" help:"Watch your own call table, and compare its changes with what callfold would write."`
}
