package statecache

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// A Node is what one Redis says of itself.
type Node struct {
	Addr string
	// Facts holds the fields of INFO, and those settings of CONFIG GET that bear on durability. What a service hides is absent.
	Facts map[string]string
	// WrongScheme is set if the node is part of a cluster and the URL does not say so.
	WrongScheme bool
}

// Nodes describes each primary, in the order of their addresses.
func (c *Cache) Nodes(ctx context.Context) ([]Node, error) {
	var mu sync.Mutex
	var nodes []Node
	_, cluster := c.redis.(*redis.ClusterClient)
	err := c.eachPrimary(ctx, func(ctx context.Context, client *redis.Client) error {
		sections, err := client.InfoMap(ctx).Result()
		if err != nil {
			return err
		}
		facts := map[string]string{}
		for _, section := range sections {
			for name, value := range section {
				facts[name] = value
			}
		}
		for _, s := range syncSettings {
			facts[s.name] = client.ConfigGet(ctx, s.name).Val()[s.name]
		}
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, Node{client.Options().Addr, facts, !cluster && facts["cluster_enabled"] == "1"})
		return nil
	})
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Addr, b.Addr) })
	return nodes, failure(err)
}

// Refusal returns Redis's words if its user may not run scripts on callfold's keys or hear its channel. It writes nothing.
func (c *Cache) Refusal(ctx context.Context) (string, error) {
	// A script's keys are checked for writing, whatever it does with them.
	err := c.redis.Eval(ctx, "return redis.call('EXISTS', KEYS[1])", []string{c.shards[0].due}).Err()
	if err == nil {
		subscription := c.redis.Subscribe(ctx, watchChannel(c.opts.Prefix))
		defer subscription.Close()
		_, err = subscription.Receive(ctx)
	}
	if redis.HasErrorPrefix(err, "NOPERM") {
		return err.Error(), nil
	}
	return "", failure(err)
}
