package statecache

import (
	"strconv"
	"time"

	"github.com/callfold/callfold/internal/call"
)

// shardKeys names one shard's keys. They share its number as their hash tag, so that one script can
// touch them all on Redis Cluster. Users' text comes after the tag and cannot move it.
type shardKeys struct {
	due        string // sorted set: call id -> when the finalizer must look at it, in Unix milliseconds
	live       string // sorted set, by member: tenant, NUL, the inverted time its log began, the rest of the id
	gauges     string // hash: tenant -> its live calls in each phase from QUEUED to FAILED, 8 bytes each
	attempts   string // sorted set, by member: the ids of live calls whose attempt is above 1
	configs    string // hash: config hash -> JSON, so that a campaign's calls share one copy
	configUses string // hash: config hash -> log entries that name it
	lease      string // string: the finalizer at work on the shard
	aside      string // hash: call id -> when it was first set aside, a space, and why
	logPrefix  string // followed by a call's id; string: a header and the call's log
}

// logMark ends the part of a log's key that comes before the call's id. A prefix cannot hold it.
const logMark = "}:log:"

func newShardKeys(prefix string, shard int) shardKeys {
	tag := prefix + "{" + strconv.Itoa(shard)
	p := tag + "}:"
	return shardKeys{
		due: p + "due", live: p + "live", gauges: p + "gauges", attempts: p + "attempts",
		configs: p + "configs", configUses: p + "config_uses", lease: p + "lease", aside: p + "aside", logPrefix: tag + logMark,
	}
}

func (s *shardKeys) log(k call.Key) string {
	return string(k.Append(append(make([]byte, 0, 128), s.logPrefix...)))
}

// watchChannel carries the keys of logs that changed, one after another.
func watchChannel(prefix string) string { return prefix + "changed" }

// score rounds up, so that a call is never woken before its time.
func score(t time.Time) int64 { return (t.UnixMicro() + 999) / 1000 }

// The header of a log, as lua/common.lua describes it.
const (
	headerLen  = 19
	logVersion = 1
	phaseEnded = 255
)

// Values of the header's row byte.
const (
	rowNone = iota
	rowOpen
	rowEnded
	rowUnknown // no finalizer has looked yet
)
