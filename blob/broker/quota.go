package broker

import (
	"sync"
	"time"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

// quota bounds the reservations that one holder makes in any 24 hours.
type quota struct {
	// holder is the SQL condition that selects the holder's objects.
	holder         string
	objects, bytes int64
	refused        *refusal.Error
}

// check refuses one more object of the given size, and says when it would fit.
func (q quota) check(tx *sqlitedb.Tx, holder any, size int64) error {
	if exceeds(size, q.bytes) {
		return limitError{protocol.ErrObjectTooLarge, protocol.Numbers{MaxBytes: q.bytes}} // No wait would help.
	}
	if q.objects < 0 && q.bytes < 0 {
		return nil
	}
	// Going back in time, the first object that does not fit is the one to wait for.
	objects, bytes, start := int64(1), size, now()
	return tx.Query(`SELECT bytes, created FROM objects WHERE `+q.holder+` AND created > ? ORDER BY created DESC`,
		func(row sqlitedb.Row) error {
			objects, bytes = objects+1, bytes+row.Int(0)
			if !exceeds(objects, q.objects) && !exceeds(bytes, q.bytes) {
				return nil
			}
			wait := max(row.Time(1).Add(day).Sub(start), time.Second)
			return limitError{q.refused.WithRetryAfter(wait), protocol.Numbers{MaxObjects: max(q.objects, 0), MaxBytes: max(q.bytes, 0)}}
		}, holder, start.Add(-day).UnixMilli())
}

// room accounts for the disk. An object takes its room before its first byte is
// written, and keeps it until its file is gone.
type room struct {
	limits Limits

	mu   sync.Mutex
	used usage
}

type usage struct{ objects, bytes, selfCertified int64 }

func (u usage) plus(o *object, count int64) usage {
	u.objects += count
	u.bytes += count * o.Bytes
	if o.selfCertified {
		u.selfCertified += count * o.Bytes
	}
	return u
}

func (r *room) usage() usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.used
}

// check says whether o would fit now.
func (r *room) check(o *object) error { return r.fits(o, r.usage()) }

func (r *room) fits(o *object, used usage) error {
	switch used = used.plus(o, 1); {
	case exceeds(used.bytes, r.limits.StoreBytes):
		return protocol.ErrStoreFull
	case o.selfCertified && exceeds(used.selfCertified, r.limits.poolBytes()):
		return protocol.ErrPoolFull
	}
	return nil
}

func (r *room) take(o *object) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.fits(o, r.used); err != nil {
		return err
	}
	r.used = r.used.plus(o, 1)
	return nil
}

func (r *room) free(o *object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used = r.used.plus(o, -1)
}
