package zilligon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

const (
	pageSize    = 256
	maxMemoSize = 256
	// Issuer is the payer in the row of a [Ledger.Mint]. No account can have this name.
	Issuer = "(issuer)"
)

var schema = sqlitedb.Schema{Name: "credit ledger", Migrations: []string{`
	CREATE TABLE settings (network TEXT NOT NULL, tip_flat TEXT NOT NULL, tip_basis_points INTEGER NOT NULL) STRICT;
	CREATE TABLE accounts (handle TEXT PRIMARY KEY, balance TEXT NOT NULL) STRICT, WITHOUT ROWID;
	CREATE TABLE transfers (
		number INTEGER PRIMARY KEY AUTOINCREMENT,
		payer TEXT NOT NULL, payee TEXT NOT NULL, amount TEXT NOT NULL, tip TEXT NOT NULL,
		memo TEXT NOT NULL, at INTEGER NOT NULL
	) STRICT;
	CREATE INDEX transfers_by_payer ON transfers (payer, number);
	CREATE INDEX transfers_by_payee ON transfers (payee, number);
`}}

// Ledger keeps accounts of Gons in a SQLite file, which several processes may
// open. It has no passwords: whoever can write the file controls every account.
type Ledger struct {
	db      *sqlitedb.DB
	network string
	tip     Tip
}

// OpenLedger opens or creates a ledger. A new one gets a network name of its own
// and charges tip, which is burnt; an existing one keeps the tip that it has.
func OpenLedger(path string, tip Tip) (*Ledger, error) {
	db, err := sqlitedb.Open(path, schema)
	if err != nil {
		return nil, err
	}
	l := &Ledger{db: db}
	err = db.Write(context.Background(), func(tx *sqlitedb.Tx) error {
		err := tx.Exec("INSERT INTO settings SELECT ?, ?, ? WHERE NOT EXISTS (SELECT 1 FROM settings)",
			"ledger:"+strings.ToLower(rand.Text()[:16]), tip.Flat.String(), int64(tip.BasisPoints))
		if err != nil {
			return err
		}
		return tx.Query("SELECT network, tip_flat, tip_basis_points FROM settings", func(row sqlitedb.Row) (err error) {
			l.network, l.tip.BasisPoints = row.Text(0), uint16(row.Int(2))
			l.tip.Flat, err = escrow.ParseAmount(row.Text(1))
			return err
		})
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return l, nil
}

// Close closes the file. It may be called again.
func (l *Ledger) Close() error { return l.db.Close() }

// Network returns the ledger's name in terms and receipts.
func (l *Ledger) Network() string { return l.network }

// Tip returns what the ledger charges for a transfer.
func (l *Ledger) Tip() Tip { return l.tip }

// Rail opens the account if it is new, and returns its rail.
func (l *Ledger) Rail(ctx context.Context, handle string) (*Rail, error) {
	wallet, err := l.Wallet(ctx, handle)
	if err != nil {
		return nil, err
	}
	return New(Config{Wallet: wallet, Network: l.network, Handle: handle, Tip: l.tip, Synchronous: true})
}

// Wallet opens the account if it is new, and returns it. Only an account that
// has been opened can be paid.
func (l *Ledger) Wallet(ctx context.Context, handle string) (Wallet, error) {
	handle, err := parseHandle(handle)
	if err != nil {
		return nil, err
	}
	err = l.db.Write(ctx, func(tx *sqlitedb.Tx) error { return openAccount(tx, handle) })
	return &account{ledger: l, handle: handle}, err
}

// Mint creates Gons in an account, which it opens if that is new.
func (l *Ledger) Mint(ctx context.Context, handle string, amount escrow.Amount) error {
	handle, err := parseHandle(handle)
	if err != nil {
		return err
	}
	return l.db.Write(ctx, func(tx *sqlitedb.Tx) error {
		if err := openAccount(tx, handle); err != nil {
			return err
		}
		return credit(tx, Row{From: Issuer, To: handle, Amount: amount}, escrow.Amount{})
	})
}

// Balance returns what an open account holds.
func (l *Ledger) Balance(ctx context.Context, handle string) (held escrow.Amount, err error) {
	if handle, err = parseHandle(handle); err != nil {
		return escrow.Amount{}, err
	}
	err = l.db.Read(ctx, func(tx *sqlitedb.Tx) (err error) {
		held, err = balance(tx, handle)
		return err
	})
	return held, err
}

func openAccount(tx *sqlitedb.Tx, handle string) error {
	return tx.Exec("INSERT OR IGNORE INTO accounts VALUES (?, '0')", handle)
}

func balance(tx *sqlitedb.Tx, handle string) (escrow.Amount, error) {
	var digits string
	err := tx.Query("SELECT balance FROM accounts WHERE handle = ?", func(row sqlitedb.Row) error {
		digits = row.Text(0)
		return nil
	}, handle)
	if err != nil {
		return escrow.Amount{}, err
	}
	if digits == "" {
		return escrow.Amount{}, escrow.ErrRejected.WithCause(fmt.Errorf("the ledger has no account %.80q", handle))
	}
	return escrow.ParseAmount(digits)
}

func setBalance(tx *sqlitedb.Tx, handle string, amount escrow.Amount) error {
	return tx.Exec("UPDATE accounts SET balance = ? WHERE handle = ?", amount.String(), handle)
}

func credit(tx *sqlitedb.Tx, row Row, tip escrow.Amount) error {
	held, err := balance(tx, row.To)
	if err != nil {
		return err
	}
	if err := setBalance(tx, row.To, held.Add(row.Amount)); err != nil {
		return err
	}
	return tx.Exec("INSERT INTO transfers VALUES (NULL, ?, ?, ?, ?, ?, ?)",
		row.From, row.To, row.Amount.String(), tip.String(), row.Memo, time.Now().UnixMilli())
}

type account struct {
	ledger *Ledger
	handle string
}

func (a *account) Transfer(ctx context.Context, to string, amount escrow.Amount, memo string) error {
	to, err := parseHandle(to)
	if err != nil {
		return escrow.ErrRejected.WithCause(err)
	}
	if amount.IsZero() || to == a.handle || len(memo) > maxMemoSize {
		return escrow.ErrRejected.WithCause(errors.New("a transfer needs another payee, an amount above 0 and a memo of at most 256 bytes"))
	}
	tip := a.ledger.tip.On(amount)
	cost := amount.Add(tip)
	return a.ledger.db.Write(ctx, func(tx *sqlitedb.Tx) error {
		held, err := balance(tx, a.handle)
		if err != nil {
			return err
		}
		if held.Cmp(cost) < 0 {
			return escrow.ErrRejected.WithCause(fmt.Errorf("%s holds %s Gons and needs %s with the tip", a.handle, held, cost))
		}
		if err := setBalance(tx, a.handle, held.Sub(cost)); err != nil {
			return err
		}
		return credit(tx, Row{From: a.handle, To: to, Amount: amount, Memo: memo}, tip)
	})
}

func (a *account) Rows(ctx context.Context, after uint64) (rows []Row, err error) {
	// Two index scans that SQLite merges, so a page costs the same in any history.
	const query = `
		SELECT number, payer, payee, amount, memo, at FROM transfers WHERE payer = ?1 AND number > ?2
		UNION ALL
		SELECT number, payer, payee, amount, memo, at FROM transfers WHERE payee = ?1 AND number > ?2
		ORDER BY number`
	err = a.ledger.db.Read(ctx, func(tx *sqlitedb.Tx) error {
		return tx.Query(query, func(row sqlitedb.Row) error {
			if len(rows) == pageSize {
				return sqlitedb.ErrStop
			}
			amount, err := escrow.ParseAmount(row.Text(3))
			rows = append(rows, Row{
				Number: uint64(row.Int(0)), From: row.Text(1), To: row.Text(2),
				Amount: amount, Memo: row.Text(4), Time: time.UnixMilli(row.Int(5)),
			})
			return err
		}, a.handle, int64(min(after, math.MaxInt64)))
	})
	return rows, err
}
