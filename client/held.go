package client

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A hold keeps the reports of a tenant that is past a limit, out of the way of everyone else's.
// They go back one batch at a time, so that a long wait costs little. Client.mu guards it.
type hold struct {
	tenant  string
	batches []*batch
	// why is the latest refusal.
	why *RetryError
	// busy is true from when a batch is timed to go back until it is answered.
	busy bool
}

// keep moves the deferred reports of b into their tenant's hold. It returns the refusal if it is news:
// the first, or the answer to a try. The caller holds c.mu.
func (c *Client) keep(b *batch, deferral *pb.Deferral) *RetryError {
	h := c.holds[deferral.Tenant]
	if h == nil {
		h = &hold{tenant: deferral.Tenant}
		c.holds[h.tenant] = h
	}
	for _, i := range deferral.Indexes {
		r := b.reports[i]
		size := openBatch(&h.batches).addEncoded(b.wire[r.start:r.end], r)
		c.buffered += size
		c.held += size
	}
	delay := max(time.Duration(deferral.RetrySeconds*float64(time.Second)), minRetryDelay)
	h.why = &RetryError{Err: status.Error(codes.ResourceExhausted, deferral.Message), Delay: delay}
	if h.busy {
		return nil
	}
	c.resume(h, delay)
	return h.why
}

// resume has the hold's oldest batch sent after a delay, unless one is on its way. The caller holds c.mu.
func (c *Client) resume(h *hold, delay time.Duration) {
	switch {
	case h.busy:
	case len(h.batches) == 0:
		delete(c.holds, h.tenant)
	default:
		h.busy = true
		time.AfterFunc(delay, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.holds[h.tenant] != h {
				return // Close has dropped it
			}
			b := h.batches[0]
			h.batches[0], h.batches = nil, h.batches[1:]
			b.from, b.sealed = h, true
			c.batches = append(c.batches, b)
			c.wakeSender()
		})
	}
}

// hasRoom reports whether the buffer takes an entry of this size. The caller holds c.mu.
func (c *Client) hasRoom(e entry, size int) bool {
	if len(c.holds) > 0 && c.holds[e.tenant] != nil {
		room := c.config.HeldBytes
		if e.report.Status < pb.Status_COMPLETED {
			room -= room / 8 // outcomes are what bring a tenant back under its limit of live calls
		}
		if c.buffered+size > room {
			return false
		}
	}
	used := c.buffered - min(c.held, c.config.HeldBytes)
	return used == 0 || used+size <= c.config.BufferBytes // an empty buffer takes any report
}
