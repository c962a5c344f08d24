package cli

// Kong shows each command's Help under its summary.

func (*devCommand) Help() string {
	return `Examples:

  callfold dev
  callfold dev --demo=false --grpc 127.0.0.1:0 --http 127.0.0.1:0`
}

func (*serveCommand) Help() string {
	return `The stores come from CALLFOLD_REDIS_URL, CALLFOLD_POSTGRES_URL and CALLFOLD_CLICKHOUSE_URL. Examples:

  callfold serve --config callfold.yaml
  callfold serve --grpc :7410 --http :7411 --tls-cert cert.pem --tls-key key.pem`
}

func (*keysCommand) Help() string {
	return `Examples:

  callfold keys create --tenant acme --expires 90d
  callfold keys create --platform --scopes report,read,costs`
}

func (*callsCommand) Help() string {
	return `Examples:

  callfold calls get c1 --json
  callfold calls list --phone +919000000017 --since 7d
  callfold calls watch --campaign renewals`
}

func (*sendCommand) Help() string {
	return `Examples:

  callfold send --wait reports.jsonl
  callfold send --format plivo --tz Asia/Kolkata callbacks.txt`
}

func (*queryCommand) Help() string {
	return `Examples:

  callfold query calls connect_rate --by region --since 7d
  callfold query talk_minutes --grain day --tz Asia/Kolkata --where 'campaign == "renewals"' --csv`
}

func (*webhooksCommand) Help() string {
	return `Example:

  callfold webhooks create --provider twilio --tenant acme --secret-file token.txt --public-url https://calls.example.com`
}

func (*importCommand) Help() string {
	return `Examples:

  callfold import --map call_id=uuid --tz Asia/Kolkata --dry-run calls.csv
  callfold import --table call_records --verify`
}

func (*loadtestCommand) Help() string {
	return `Examples:

  callfold loadtest cdc --call-length 3m --calls-a-day 200000 --price-per-gb 2
  callfold loadtest throughput --workload lifecycle`
}

func (*setAsideCommand) Help() string {
	return `Examples:

  callfold set-aside list
  callfold set-aside retry`
}

func (*funnelCommand) Help() string {
	return `Example:

  callfold funnel --since 7d --where 'campaign == "renewals"'`
}

func (*compareCommand) Help() string {
	return `Examples:

  callfold compare connect_rate --by language
  callfold compare 'disposition == "interested"' --by agent_version --where answered`
}

func (*metricsCommand) Help() string {
	return `Examples:

  callfold metrics catalog
  callfold metrics apply metrics.yaml`
}

func (*viewsCommand) Help() string {
	return `Examples:

  callfold views status
  callfold views refresh contacts`
}

func (*biCommand) Help() string {
	return `Examples:

  callfold bi create --tenant acme --expires 90d
  callfold bi list`
}

func (*reconcileCommand) Help() string {
	return `Examples:

  callfold reconcile
  callfold reconcile --repair --since 2027-01-01`
}

func (*rebuildCommand) Help() string {
	return `Examples:

  callfold rebuild
  callfold rebuild --abort`
}

func (*estimateCommand) Help() string {
	return `Example:

  callfold estimate --table call_records`
}

func (*eraseCommand) Help() string {
	return `Example:

  callfold erase --phone "+1 415 555 0111" --tenant acme --dry-run`
}

func (*completionCommand) Help() string {
	return `Example:

  callfold completion bash >> ~/.bashrc`
}
