package records

import (
	"bytes"

	"github.com/callfold/callfold/internal/call"
)

// The column fold holds a call's fold state as it is or, if that is large, as a zstd frame. A checkpoint's
// has its conversation, of which PostgreSQL's own compression saves little.
const (
	largeFold = 1 << 10
	zstdMagic = "\x28\xb5\x2f\xfd"
)

func encodeFold(r *call.Record) []byte {
	fold := r.AppendFold(make([]byte, 0, 320))
	if len(fold) < largeFold {
		return fold
	}
	return compressor.EncodeAll(fold, nil)
}

func decodeFold(column []byte) ([]byte, error) {
	if !bytes.HasPrefix(column, []byte(zstdMagic)) {
		return column, nil
	}
	return decompressor.DecodeAll(column, nil)
}
