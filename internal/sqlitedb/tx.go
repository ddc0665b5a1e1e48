package sqlitedb

import (
	"errors"

	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"
)

// Tx runs statements inside a transaction, and keeps them prepared. Arguments
// may be integers, strings, booleans, byte slices (not arrays) and nil.
type Tx struct {
	conn *sqlite.Conn
}

// Row is the current row of a query. It is valid only during the callback.
type Row struct {
	stmt *sqlite.Stmt
}

// ErrStop ends a query without an error when its callback returns it.
var ErrStop = errors.New("stop")

// Exec runs one statement.
func (tx *Tx) Exec(statement string, args ...any) error {
	return sqlitex.Execute(tx.conn, statement, &sqlitex.ExecOptions{Args: args})
}

// Query calls each for every row. each may run other statements, but not this one.
func (tx *Tx) Query(query string, each func(Row) error, args ...any) error {
	err := sqlitex.Execute(tx.conn, query, &sqlitex.ExecOptions{
		Args:       args,
		ResultFunc: func(stmt *sqlite.Stmt) error { return each(Row{stmt}) },
	})
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

// Int returns the first column of a query's only row, or 0 if it has none.
func (tx *Tx) Int(query string, args ...any) (n int64, err error) {
	err = tx.Query(query, func(row Row) error {
		n = row.Int(0)
		return nil
	}, args...)
	return n, err
}

// Changes returns how many rows the last statement inserted, updated or deleted.
func (tx *Tx) Changes() int { return tx.conn.Changes() }

// LastID returns the rowid of the last inserted row.
func (tx *Tx) LastID() int64 { return tx.conn.LastInsertRowID() }

func (tx *Tx) transact(begin string, body func(*Tx) error) error {
	if err := tx.Exec(begin); err != nil {
		return err
	}
	defer func() {
		if !tx.conn.AutocommitEnabled() {
			_ = tx.Exec("ROLLBACK") // The error that led here says more.
		}
	}()
	if err := body(tx); err != nil {
		return err
	}
	return tx.Exec("COMMIT")
}

// Int returns a column as an integer; NULL is 0.
func (r Row) Int(column int) int64 { return r.stmt.ColumnInt64(column) }

// Bool reports whether a column is a number other than 0.
func (r Row) Bool(column int) bool { return r.stmt.ColumnBool(column) }

// Text returns a column as a string; NULL is "".
func (r Row) Text(column int) string { return r.stmt.ColumnText(column) }

// IsNull reports whether a column is NULL.
func (r Row) IsNull(column int) bool { return r.stmt.ColumnIsNull(column) }

// Bytes returns a copy of a column; NULL is nil.
func (r Row) Bytes(column int) []byte {
	if r.IsNull(column) {
		return nil
	}
	data := make([]byte, r.stmt.ColumnLen(column))
	r.stmt.ColumnBytes(column, data)
	return data
}
