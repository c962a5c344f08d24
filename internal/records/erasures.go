package records

import (
	"context"
	"crypto/rand"
	"encoding/binary"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/call"
)

var (
	beginErasure  = statement("begin_erasure")
	unusedConfigs = statement("unused_configs")
	dropConfigs   = statement("drop_configs")
)

// An Erasure is the note of one that is under way.
type Erasure struct {
	Tenant, Pseudonym string
	// Contact is the hash of the person's number, and Alias that of their pseudonym.
	Contact, Alias uint64
	// Calls holds those of earlier tries too, so some may be there twice.
	Calls []call.Key
}

// BeginErasure durably notes which calls are about to be erased. Until EndErasure, a repeat for the same number gets the same pseudonym.
func (s *Store) BeginErasure(ctx context.Context, tenant, phone string, calls []call.Key) (*Erasure, error) {
	secrets, err := s.contactKeys(ctx, []call.Key{{Tenant: tenant}})
	if err != nil {
		return nil, err
	}
	e := &Erasure{Tenant: tenant, Contact: call.Contact(phone, secrets[tenant])}
	var random [8]byte
	rand.Read(random[:])
	alias := int64(binary.BigEndian.Uint64(random[:]))
	_, ids, attempts := splitKeys(calls)
	if err := s.pool.QueryRow(ctx, beginErasure, tenant, int64(e.Contact), alias, ids, attempts).Scan(&alias, &ids, &attempts); err != nil {
		return nil, failure("noting an erasure", err)
	}
	e.Pseudonym = call.Pseudonym(uint64(alias))
	e.Alias = call.Contact(e.Pseudonym, secrets[tenant])
	for i, id := range ids {
		e.Calls = append(e.Calls, call.Key{Tenant: tenant, ID: id, Attempt: uint32(attempts[i])})
	}
	return e, nil
}

// EndErasure removes the note, which is the last link between a number and its pseudonym.
func (s *Store) EndErasure(ctx context.Context, e *Erasure) error {
	_, err := s.pool.Exec(ctx, "DELETE FROM callfold.erasures WHERE tenant = $1 AND contact = $2", e.Tenant, int64(e.Contact))
	return failure("ending an erasure", err)
}

// DropUnusedConfigs deletes the tenant's agent configs that no call names, and returns how many.
// Writers wait only while recent rows are checked again, not for the scan of all.
func (s *Store) DropUnusedConfigs(ctx context.Context, tenant string) (dropped int64, err error) {
	var since int64
	err = s.withoutWriters(ctx, func(tx pgx.Tx) error { return tx.QueryRow(ctx, "SELECT nextval('callfold.change_seq')").Scan(&since) })
	if err != nil {
		return 0, failure("finding unused agent configs", err)
	}
	rows, _ := s.pool.Query(ctx, unusedConfigs, tenant)
	hashes, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(hashes) == 0 {
		return 0, failure("finding unused agent configs", err)
	}
	err = s.withoutWriters(ctx, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, dropConfigs, tenant, hashes, since)
		dropped = tag.RowsAffected()
		return err
	})
	return dropped, failure("deleting unused agent configs", err)
}

// withoutWriters runs do in a transaction that holds every shard.
func (s *Store) withoutWriters(ctx context.Context, do func(pgx.Tx) error) error {
	shards := make([]int32, call.Shards)
	for i := range shards {
		shards[i] = int32(i)
	}
	return s.inTx(ctx, func(tx pgx.Tx) error {
		batch := new(pgx.Batch)
		batch.Queue(beginWrite)
		batch.Queue(lockShards, classShard, shards)
		if err := tx.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		return do(tx)
	})
}
