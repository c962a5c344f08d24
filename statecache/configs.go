package statecache

import (
	"sync"
	"time"

	"github.com/callfold/callfold/internal/call"
)

// A configUse counts the entries that name one config.
type configUse struct {
	uses int
	// json is empty if the shard should have it already.
	json []byte
}

// configMemory is how long a shard is taken to hold a config after a report named it. Few calls end so soon.
const configMemory = 4 * time.Second

// sentConfigs remembers the configs that lately went to one shard. A config is larger than all of its
// call's other reports together, and a campaign sends the same one with every call.
type sentConfigs struct {
	mu            sync.Mutex
	recent, older map[string]bool
	since         time.Time
}

// usesOf returns the configs that the reports name, by hash. With all, each has its JSON.
func (s *sentConfigs) usesOf(reports []*call.Report, now time.Time, all bool) map[string]configUse {
	uses := map[string]configUse{}
	for _, r := range reports {
		if r.Config == nil {
			continue
		}
		use := uses[r.Config.Hash]
		if use.uses++; use.uses == 1 && (!s.note(r.Config.Hash, now) || all) {
			use.json = r.Config.JSON()
		}
		uses[r.Config.Hash] = use
	}
	return uses
}

// note reports whether the config was noted lately.
func (s *sentConfigs) note(hash string, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if age := now.Sub(s.since); age > configMemory/2 {
		if s.older, s.recent, s.since = s.recent, map[string]bool{}, now; age > configMemory {
			s.older = nil
		}
	}
	known := s.recent[hash] || s.older[hash]
	s.recent[hash] = true
	return known
}
