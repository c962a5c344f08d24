package inspect

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/callfold/callfold/statecache"
)

const (
	inRedis = "Run this in its redis-cli, and make the same change in redis.conf or the service's parameters."
	// fullShare leaves time to act before the state cache begins to refuse new calls.
	fullShare = 0.8
)

func (d *Doctor) examineRedis(ctx context.Context, r *Report) error {
	nodes, err := d.Redis.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		r.Version = node.Facts["redis_version"]
		r.requireVersion(node.Addr, 7)
		for _, risk := range node.Risks(d.Durability) {
			r.addRisk(node.Addr, risk)
		}
		r.checkMemory(node)
		if d.Durability == statecache.Managed {
			r.add(Note, "durability", node.Addr, "With --durability managed, nothing here shows that writes are durable.",
				"See that the service promises to store each write before it replies.")
		}
	}
	if slices.ContainsFunc(nodes, func(n statecache.Node) bool { return n.WrongScheme }) {
		return nil // its keys may be on any node
	}
	refusal, err := d.Redis.Refusal(ctx)
	if refusal != "" {
		r.add(Problem, "privileges", "", "callfold's user is refused: "+refusal,
			"Run this in redis-cli as an administrator, with that user's name for USER.",
			fmt.Sprintf("ACL SETUSER USER %q %q +@all -@dangerous +info +config|get", "~"+d.RedisPrefix+"*", "&"+d.RedisPrefix+"*"))
	}
	return err
}

// requireVersion compares the report's version with the oldest that callfold works with.
func (r *Report) requireVersion(subject string, oldest ...int) {
	var version []int
	for part := range strings.SplitSeq(r.Version, ".") {
		n, _ := strconv.Atoi(part)
		version = append(version, n)
	}
	wanted := strings.ReplaceAll(strings.Trim(fmt.Sprint(oldest), "[]"), " ", ".")
	if r.Version == "" {
		r.add(Warning, "version", subject, "It does not say its version.", "See that it is "+wanted+" or later.")
	} else if slices.Compare(version, oldest) < 0 {
		r.add(Problem, "version", subject, "Version "+r.Version+" is too old.", "Upgrade to "+wanted+" or later.")
	}
}

// addRisk words what a server would refuse, or warn of, as a finding.
func (r *Report) addRisk(addr string, risk statecache.Risk) {
	sentence := func(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] + "." }
	severity, advice := Problem, sentence(risk.Cure)
	if risk.Grade == statecache.Unchecked {
		severity = Warning
	}
	var fix []string
	if risk.Command != "" {
		advice, fix = advice+" "+inRedis, []string{risk.Command}
	}
	r.add(severity, risk.Topic, addr, sentence(risk.Found), advice, fix...)
}

func (r *Report) checkMemory(node statecache.Node) {
	used, _ := strconv.ParseInt(node.Facts["used_memory"], 10, 64)
	limit, _ := strconv.ParseInt(node.Facts["maxmemory"], 10, 64)
	if limit > 0 && float64(used) > fullShare*float64(limit) {
		r.add(Warning, "memory", node.Addr, fmt.Sprintf("It uses %s of its %s, and new calls are refused near the limit.", Size(float64(used)), Size(float64(limit))),
			"See that a server is running and can reach PostgreSQL. If so, and the machine has the room, raise the limit in redis-cli.",
			fmt.Sprint("CONFIG SET maxmemory ", 2*max(used, limit)))
	}
}
