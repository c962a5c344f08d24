// Package call is the pure heart of callfold: it validates reports, folds them into calls, and
// decides when a call is written. It does no I/O and reads no clock.
package call

import (
	"encoding/binary"
	"hash/crc32"
	"strings"
)

// Shards is how many groups calls are hashed into. A shard is a Redis hash tag and a PostgreSQL
// advisory lock, so this number and Key.Shard are part of the stored format.
const Shards = 16

// Key identifies a call. Attempts start at 1.
type Key struct {
	Tenant  string
	ID      string
	Attempt uint32
}

// Shard is the same for every attempt under one id.
func (k Key) Shard() int {
	var buf [128]byte
	return int(crc32.ChecksumIEEE(append(append(append(buf[:0], k.Tenant...), 0), k.ID...)) % Shards)
}

// Append adds the key's binary form, which sorts by tenant, id and attempt. Neither text can hold a NUL.
func (k Key) Append(b []byte) []byte {
	b = append(append(b, k.Tenant...), 0)
	b = append(append(b, k.ID...), 0)
	return binary.BigEndian.AppendUint32(b, k.Attempt)
}

// ParseKey reads the key that Append wrote at the start of s, and returns what follows it.
func ParseKey(s string) (k Key, rest string, ok bool) {
	k.Tenant, s, _ = strings.Cut(s, "\x00")
	k.ID, s, ok = strings.Cut(s, "\x00")
	if !ok || len(s) < 4 {
		return Key{}, "", false
	}
	k.Attempt = binary.BigEndian.Uint32([]byte(s[:4]))
	return k, s[4:], true
}
