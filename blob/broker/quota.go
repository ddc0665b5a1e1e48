package broker

import (
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

// rememberedHolders is how many holders a quota has a ceiling for.
const rememberedHolders = 4096

// quota bounds the reservations that one holder makes in any 24 hours.
type quota[Holder comparable] struct {
	// condition is the SQL that selects a holder's objects.
	condition      string
	objects, bytes int64
	refused        *refusal.Error
	// ceilings has the most that each holder can have used: its last count, and all
	// that it was allowed since. Far from the quota, that spares counting again.
	ceilings *lru.Cache[Holder, usage]
}

func newQuota[Holder comparable](condition string, objects, bytes int64, refused *refusal.Error) quota[Holder] {
	ceilings, _ := lru.New[Holder, usage](rememberedHolders) // It refuses only a size of 0.
	return quota[Holder]{condition, objects, bytes, refused, ceilings}
}

func (q quota[Holder]) allows(used usage) bool {
	return !exceeds(used.objects, q.objects) && !exceeds(used.bytes, q.bytes)
}

// take allows a holder one more object, or says when it would fit. tx is the write
// that inserts it.
func (q quota[Holder]) take(tx *sqlitedb.Tx, holder Holder, o *object) (err error) {
	if exceeds(o.Bytes, q.bytes) {
		return limitError{protocol.ErrObjectTooLarge, protocol.Numbers{MaxBytes: q.bytes}} // No wait would help.
	}
	if q.objects < 0 && q.bytes < 0 {
		return nil
	}
	used, known := q.ceilings.Get(holder)
	if used = used.plus(o, 1); !known || !q.allows(used) {
		if used, err = q.count(tx, holder, o); err != nil {
			return err
		}
	}
	q.ceilings.Add(holder, used)
	return nil
}

// count returns what a holder has used with o, unless that is too much.
func (q quota[Holder]) count(tx *sqlitedb.Tx, holder Holder, o *object) (usage, error) {
	// Going back in time, the first object that does not fit is the one to wait for.
	used, start := usage{objects: 1, bytes: o.Bytes}, now()
	err := tx.Query(`SELECT bytes, created FROM objects WHERE `+q.condition+` AND created > ? ORDER BY created DESC`,
		func(row sqlitedb.Row) error {
			if used.objects, used.bytes = used.objects+1, used.bytes+row.Int(0); q.allows(used) {
				return nil
			}
			wait := max(row.Time(1).Add(day).Sub(start), time.Second)
			return limitError{q.refused.WithRetryAfter(wait), protocol.Numbers{MaxObjects: max(q.objects, 0), MaxBytes: max(q.bytes, 0)}}
		}, holder, start.Add(-day).UnixMilli())
	return used, err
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
