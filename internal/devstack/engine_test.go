package devstack

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func TestNoLoginReadsAFileWhileClickHouseStartsOrStops(t *testing.T) {
	t.Parallel()
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte("secret"), 0o600))
	c, err := StartClickHouse(t.Context(), ClickHouseOptions{Dir: t.TempDir()})
	must(t, err)
	stopAtEnd(t, c)

	ctx, cancel := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	var refusals atomic.Int64
	for range 2 {
		readers.Go(func() {
			for ctx.Err() == nil {
				if err := c.Exec(ctx, "SELECT file('"+secret+"')"); err == nil {
					t.Error("file() read a file")
					return
				} else if errors.Is(err, errRefused) {
					refusals.Add(1)
				}
			}
		})
	}
	for range 2 {
		must(t, c.Stop())
		before := refusals.Load()
		must(t, c.Start(t.Context()))
		eventually(t, "a refusal", func() bool { return refusals.Load() > before })
	}
}
