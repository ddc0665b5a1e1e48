package sqlitestore

import (
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// shares counts the stored bytes by sender and by network. They are counted from
// the rows when a quota first asks, so a carrier without shares pays nothing.
type shares struct {
	total    int64
	senders  map[string]int64
	networks map[int64]int64
}

func countShares(tx *sqlitedb.Tx) (*shares, error) {
	counted := &shares{senders: map[string]int64{}, networks: map[int64]int64{}}
	err := tx.Query("SELECT sender, network, length(envelope) FROM envelopes", func(row sqlitedb.Row) error {
		counted.add(keychain.UUAID(row.Text(0)), row.Int(1), row.Int(2))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return counted, nil
}

// add counts size, which is negative for a removal. A nil shares counts nothing.
func (s *shares) add(sender keychain.UUAID, network, size int64) {
	if s == nil {
		return
	}
	s.total += size
	addTo(s.senders, sender.LocalID(), size)
	addTo(s.networks, network, size)
}

func addTo[K comparable](counts map[K]int64, key K, size int64) {
	if counts[key] += size; counts[key] == 0 {
		delete(counts, key)
	}
}

func (s *shares) largest(sender keychain.UUAID, network int64) int64 {
	return max(s.senders[sender.LocalID()], s.networks[network])
}
