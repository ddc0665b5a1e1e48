package sqlitedb

import "slices"

// AppendBytes is [Row.Bytes] into a buffer of the caller's.
func (r Row) AppendBytes(dst []byte, column int) []byte {
	start, size := len(dst), r.stmt.ColumnLen(column)
	dst = slices.Grow(dst, size)[:start+size]
	r.stmt.ColumnBytes(column, dst[start:])
	return dst
}
