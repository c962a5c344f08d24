package reads

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
)

// A token is a page token or a cursor: a byte for its kind, then a place. It only says where to go
// on from, so a forged one shows nothing that the caller could not have paged to.
const (
	tokenLive   = 'l' // a cursor of the live index
	tokenStored = 's' // nothing, or a time and a key
	tokenChange = 'c' // a transaction's number and a key
)

func encodeToken(kind byte, place string) string {
	return base64.RawURLEncoding.EncodeToString(append([]byte{kind}, place...))
}

func decodeToken(field, token string) (kind byte, place string, err error) {
	b, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(b) == 0 {
		return 0, "", badToken(field)
	}
	return b[0], string(b[1:]), nil
}

func badToken(field string) error {
	return problem.New(problem.Invalid, "%s is not one that this method returned", field)
}

func encodePlace(n int64, key call.Key) string {
	return string(key.Append(binary.BigEndian.AppendUint64(nil, uint64(n))))
}

func decodePlace(field, place string) (int64, call.Key, error) {
	key, _, ok := call.ParseKey(place[min(8, len(place)):])
	if !ok || call.Clean(key.ID) != key.ID || call.Clean(key.Tenant) != key.Tenant {
		return 0, call.Key{}, badToken(field)
	}
	return int64(binary.BigEndian.Uint64([]byte(place))), key, nil
}

func pageSize(asked uint32) (int, error) {
	if asked > maxPage {
		return 0, problem.New(problem.Invalid, "page_size is at most %d", maxPage)
	}
	return int(cmp.Or(asked, defaultPage)), nil
}
