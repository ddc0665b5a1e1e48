package sqlitedb

import "time"

// Millis returns t as it is stored: Unix milliseconds, or 0 for the zero time.
func Millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// Time returns a column that [Millis] wrote, in UTC.
func (r Row) Time(column int) time.Time {
	if millis := r.Int(column); millis != 0 {
		return time.UnixMilli(millis).UTC()
	}
	return time.Time{}
}
