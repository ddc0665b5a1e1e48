package mailbox

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// origin separates the spaces of ids, so that none can shadow another.
type origin int64

const (
	originReceived origin = iota
	originSent
	// originUnverified has the hash of its bytes for an id.
	originUnverified
	// originRef is a reference to a blob. The mail that it stands for has the same id.
	originRef
)

// record is one entry with its body.
type record struct {
	seq    int64
	origin origin
	at     int64
	id     string
	peer   keychain.Peer
	kind   string

	envelope []byte
	// payload is sealed by the owner's vault, and empty if it could not be read.
	payload []byte
	// partsHash covers the parts of mail that travels as a blob. It is not loaded.
	partsHash []byte
	// answers is the id of the mail that this acks or replies to.
	answers string
	// inGroup is set if the sender was on the roster of the group that it names.
	inGroup bool
}

const recordColumns = `e.seq, e.origin, e.at, e.id, e.peer, e.peer_key, e.kind, b.envelope, b.payload, b.answers, b.in_group`

// afterRecord is the index of the first column after recordColumns.
const afterRecord = 11

func scanRecord(row sqlitedb.Row) *record {
	return &record{
		seq: row.Int(0), origin: origin(row.Int(1)), at: row.Int(2), id: row.Text(3), peer: scanPeer(row, 4), kind: row.Text(6),
		envelope: row.Bytes(7), payload: row.Bytes(8), answers: row.Text(9), inGroup: row.Bool(10),
	}
}

func scanPeer(row sqlitedb.Row, column int) keychain.Peer {
	peer := keychain.Peer{UUAID: keychain.UUAID(row.Text(column))}
	copy(peer.PublicKey[:], row.Bytes(column+1))
	return peer
}

// loadRecord returns a record whose envelope is nil if it has been pruned. The "+ 0",
// here and elsewhere, keeps SQLite from compiling the query anew for each value.
func loadRecord(tx *sqlitedb.Tx, seq int64) (*record, error) {
	found, err := collect(tx, `SELECT `+recordColumns+` FROM entries e LEFT JOIN bodies b USING (seq) WHERE e.seq = ? + 0`, scanRecord, seq)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, noSuchEntry(seq)
	}
	return found[0], nil
}

// findEntry returns the seq of an entry, or 0.
func findEntry(tx *sqlitedb.Tx, from origin, id string, peer keychain.UUAID) (int64, error) {
	return tx.Int(`SELECT seq FROM entries WHERE id = ? AND origin = ? AND peer = ?`, id, int64(from), peer.String())
}

// label is what the record says about its body, unambiguously encoded.
func (r *record) label() []byte {
	label := append(make([]byte, 0, 256), byte(r.origin))
	for _, field := range []string{r.id, r.peer.String(), r.kind} {
		label = append(binary.BigEndian.AppendUint64(label, uint64(len(field))), field...)
	}
	return append(label, r.peer.PublicKey[:]...)
}

func (r *record) bodyHash() []byte {
	hash := sha256.New()
	hash.Write(binary.BigEndian.AppendUint64([]byte{byte(len(r.partsHash))}, uint64(len(r.envelope))))
	hash.Write(r.partsHash)
	hash.Write(r.envelope)
	hash.Write(r.payload)
	return hash.Sum(nil)
}

// Head is the end of a mailbox's chain. Kept somewhere else, it lets
// [Mailbox.Verify] show later that nothing up to it was rewritten or cut off.
// As text it is "<seq>:<hash in hex>".
type Head struct {
	Seq  int64
	Hash [sha256.Size]byte
}

// ParseHead reads what [Head.String] wrote.
func ParseHead(text string) (Head, error) {
	seqText, hashText, _ := strings.Cut(strings.TrimSpace(text), ":")
	seq, seqErr := strconv.ParseInt(seqText, 10, 64)
	hash, hashErr := hex.DecodeString(hashText)
	if seqErr != nil || hashErr != nil || seq < 0 || len(hash) != sha256.Size {
		return Head{}, fmt.Errorf("%.100q is not a mailbox head, which is a number, a colon and 64 hex digits", text)
	}
	return Head{Seq: seq, Hash: [sha256.Size]byte(hash)}, nil
}

// String returns the head as text.
func (h Head) String() string { return fmt.Sprintf("%d:%x", h.Seq, h.Hash) }

// MarshalText returns [Head.String].
func (h Head) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText is [ParseHead].
func (h *Head) UnmarshalText(text []byte) (err error) {
	*h, err = ParseHead(string(text))
	return err
}

// next returns the head after r has been appended to h.
func (h Head) next(r *record, bodyHash []byte) Head {
	link := append(make([]byte, 0, 384), h.Hash[:]...)
	link = binary.BigEndian.AppendUint64(link, uint64(h.Seq+1))
	link = binary.BigEndian.AppendUint64(link, uint64(r.at))
	link = append(append(link, r.label()...), bodyHash...)
	return Head{Seq: h.Seq + 1, Hash: sha256.Sum256(link)}
}

// Head returns the present end of the chain.
func (b *Mailbox) Head(ctx context.Context) (Head, error) { return view(ctx, b, readHead) }

func readHead(tx *sqlitedb.Tx) (head Head, err error) {
	err = tx.Query(`SELECT seq, hash FROM entries ORDER BY seq DESC LIMIT 1`, func(row sqlitedb.Row) error {
		head.Seq = row.Int(0)
		copy(head.Hash[:], row.Bytes(1))
		return nil
	})
	return head, err
}

// chain appends entries within one transaction.
type chain struct {
	tx   *sqlitedb.Tx
	head Head
}

func openChain(tx *sqlitedb.Tx) (*chain, error) {
	head, err := readHead(tx)
	return &chain{tx: tx, head: head}, err
}

// append stores r unless the ledger has it, and sets r.seq either way.
func (c *chain) append(r *record) (added bool, err error) {
	bodyHash := r.bodyHash()
	head := c.head.next(r, bodyHash)
	err = c.tx.Exec(`INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id, origin, peer) DO NOTHING`,
		head.Seq, int64(r.origin), r.at, r.id, r.peer.String(), r.peer.PublicKey[:], r.kind, bodyHash, head.Hash[:])
	if err != nil {
		return false, err
	}
	if c.tx.Changes() == 0 {
		r.seq, err = findEntry(c.tx, r.origin, r.id, r.peer.UUAID)
		return false, err
	}
	c.head, r.seq = head, head.Seq
	return true, c.tx.Exec(`INSERT INTO bodies VALUES (?, ?, ?, coalesce(?, x''), coalesce(?, x''))`,
		r.seq, r.answers, r.inGroup, r.payload, r.envelope)
}
