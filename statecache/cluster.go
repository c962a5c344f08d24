package statecache

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/problem"
)

// protocol is RESP2. callfold needs nothing of RESP3, whose push handling costs a system call a command.
const protocol = 2

func newClient(address string) (redis.UniversalClient, error) {
	if err := problem.CheckLogin(address, "/?#"); err != nil {
		return nil, err
	}
	if scheme, rest, _ := strings.Cut(address, "://"); strings.HasSuffix(scheme, "+cluster") {
		opts, err := redis.ParseClusterURL(strings.TrimSuffix(scheme, "+cluster") + "://" + rest)
		if err != nil {
			return nil, err
		}
		if opts.ReadOnly || opts.RouteByLatency || opts.RouteRandomly {
			return nil, errors.New("it asks to read from replicas, which can lack acknowledged reports")
		}
		opts.Protocol, opts.ContextTimeoutEnabled = protocol, true
		// Every command in a pipeline keeps to one slot, and the policies would refuse MGET there.
		opts.DisableRoutingPolicies = true
		// A dead primary sends no redirect, so only a fresh map leads to the replica that took its place.
		opts.ClusterStateReloadInterval = time.Second
		return redis.NewClusterClient(opts), nil
	}
	opts, err := redis.ParseURL(address)
	if err != nil {
		return nil, err
	}
	opts.Protocol, opts.ContextTimeoutEnabled = protocol, true
	return redis.NewClient(opts), nil
}

// eachPrimary calls do, at once, for every primary of a cluster or for the one server.
func (c *Cache) eachPrimary(ctx context.Context, do func(context.Context, *redis.Client) error) error {
	if cluster, ok := c.redis.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, do)
	}
	return do(ctx, c.redis.(*redis.Client))
}

func (c *Cache) primaryOf(ctx context.Context, key string) (*redis.Client, error) {
	if cluster, ok := c.redis.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return c.redis.(*redis.Client), nil
}

// replicaWait is how long an append waits for a replica. It is below go-redis's read timeout.
const replicaWait = time.Second

var errNoReplica = &problem.Error{
	Kind: problem.Unavailable, Message: "no Redis replica has confirmed the reports; try again", RetryAfter: time.Second,
}

// runReplicated returns nil once a replica of each primary has the invocations' writes. WAIT covers only
// its own connection, so this picks the nodes itself: a cluster pipeline would send it to any of them.
func (c *Cache) runReplicated(ctx context.Context, s script, invocations []*invocation) error {
	byNode := map[*redis.Client][]*invocation{}
	for _, in := range invocations {
		node, err := c.primaryOf(ctx, in.keys[0])
		if err != nil {
			return failure(err)
		}
		byNode[node] = append(byNode[node], in)
	}
	errs := make(chan error, len(byNode))
	var sending sync.WaitGroup
	for node, invocations := range byNode {
		sending.Go(func() {
			err := runAndWait(ctx, node, "EVALSHA", s.hash, invocations)
			if redis.HasErrorPrefix(errors.Unwrap(err), "NOSCRIPT") {
				err = runAndWait(ctx, node, "EVAL", s.source, invocations)
			}
			if err != nil {
				errs <- err
			}
		})
	}
	sending.Wait()
	close(errs)
	err := <-errs
	if cluster, ok := c.redis.(*redis.ClusterClient); ok && err != nil {
		cluster.ReloadState(ctx) // the sender's retry then finds a slot that has moved
	}
	return err
}

func runAndWait(ctx context.Context, node *redis.Client, command, script string, invocations []*invocation) error {
	pipe := node.Pipeline()
	eval := pipe.EvalSha
	if command == "EVAL" {
		eval = pipe.Eval
	}
	for _, in := range invocations {
		in.reply = eval(ctx, script, in.keys, in.args...)
	}
	wait := pipe.Do(ctx, "WAIT", 1, replicaWait.Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		return failure(err)
	}
	if replicas, _ := wait.Int(); replicas < 1 {
		return errNoReplica
	}
	return nil
}
