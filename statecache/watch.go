package statecache

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/call"
)

// A Subscription hears of every call that any process appends to or times out.
type Subscription struct{ pubsub *redis.PubSub }

// Subscribe returns once Redis has confirmed the subscription.
func (c *Cache) Subscribe(ctx context.Context) (*Subscription, error) {
	pubsub := c.redis.Subscribe(ctx, watchChannel(c.opts.Prefix))
	if _, err := pubsub.ReceiveTimeout(ctx, quietTime); err != nil {
		return nil, errors.Join(failure(err), pubsub.Close())
	}
	return &Subscription{pubsub}, nil
}

// quietTime is how long a subscription may hear nothing before it checks that Redis is still there.
const quietTime = 10 * time.Second

// Next waits for calls to change. After an error, changes may have been missed.
func (s *Subscription) Next(ctx context.Context) ([]call.Key, error) {
	for pinged := false; ; {
		reply, err := s.pubsub.ReceiveTimeout(ctx, quietTime)
		if pinged = !pinged && errors.Is(err, os.ErrDeadlineExceeded); pinged {
			err = s.pubsub.Ping(ctx)
		}
		if err != nil {
			return nil, failure(err)
		}
		if message, ok := reply.(*redis.Message); ok {
			var keys []call.Key
			for rest := message.Payload; rest != ""; {
				_, id, _ := strings.Cut(rest, logMark)
				var key call.Key
				if key, rest, ok = call.ParseKey(id); ok {
					keys = append(keys, key)
				}
			}
			return keys, nil
		}
	}
}

// Close ends the subscription, and with it a Next that is waiting.
func (s *Subscription) Close() error { return s.pubsub.Close() }
